import pytest
import timm
import torch
import torch.nn.functional as F
from helpers import lively, random_input
from references import plain_fga, plain_gate

from rgbd_sod.models.fga.gates import FactorizedGate, apply_gate
from rgbd_sod.models.fga.network import FGA
from rgbd_sod.models.fga.tiled import TiledConv2d


@pytest.fixture(scope="module")
def vgg():
    return timm.create_model("vgg16").eval()


@pytest.mark.parametrize("factors", [1, 2, 3])
def test_the_gates_own_backward_pass(factors):
    shapes = (2, 3, 4, 5), (2, 3, factors), (2, factors, 4, 5)
    assert torch.autograd.gradcheck(apply_gate, [torch.rand(s, dtype=torch.double, requires_grad=True) for s in shapes])


@pytest.mark.parametrize("size", [(8, 8), (7, 5), (1, 2)])
def test_the_gate_equals_the_plain_formula(size):
    gate, x = FactorizedGate(6, 2).double(), torch.randn(3, 6, *size, dtype=torch.double, requires_grad=True)
    ours, plain = gate(x), plain_gate(gate, x)
    torch.testing.assert_close(ours, plain)
    leaves = [x, *gate.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), leaves) for y in (ours, plain)))


@pytest.mark.parametrize("size", [1, 3, 7])
def test_the_tiled_backward_pass(size, monkeypatch):
    monkeypatch.setattr("rgbd_sod.models.fga.tiled.TILE", 12)
    conv = TiledConv2d(6, 3, size, padding=size // 2).double()
    x = torch.randn(2, 6, 7, 5, dtype=torch.double, requires_grad=True)
    outputs = conv(x), torch.nn.Conv2d.forward(conv, x)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), [x, *conv.parameters()]) for y in outputs))


def test_the_gate_keeps_no_full_size_matrix():
    gate, x = FactorizedGate(64, 2), torch.randn(2, 64, 32, 32).to(memory_format=torch.channels_last).requires_grad_()

    def bytes_kept(forward):
        kept = {}
        with torch.autograd.graph.saved_tensors_hooks(
            lambda t: kept.setdefault(t.untyped_storage().data_ptr(), t), lambda t: t
        ):
            forward(x)
        return sum(tensor.untyped_storage().nbytes() for tensor in kept.values())

    assert bytes_kept(gate) < bytes_kept(lambda x: plain_gate(gate, x)) - 0.9 * x.nbytes


def test_the_papers_example_has_94_6_times_fewer_gate_weights():
    x = torch.rand(1, 192, 112, 112)
    assert round(x.numel() / sum(gate.numel() for gate in FactorizedGate(192, 2).gates(x)), 1) == 94.6


@torch.no_grad()
def test_the_encoder_starts_out_as_plain_vgg(vgg):
    model, inputs = FGA(vgg), random_input()
    levels = model.encode(*inputs)
    for stream, image in enumerate(map(model.normalise, inputs)):
        expected = [vgg.features[:end](image) for end in (4, 9, 16, 23, 30)]
        fc6, fc7, x = vgg.pre_logits.fc1, vgg.pre_logits.fc2, F.max_pool2d(expected[-1], 3, 1, 1)
        x = F.conv2d(x, fc6.weight[::4, :, ::3, ::3], fc6.bias[::4], padding=6, dilation=6).relu()
        expected[-1] = F.conv2d(x, fc7.weight[::4, ::4], fc7.bias[::4]).relu()
        torch.testing.assert_close([level[stream] for level in levels], expected, atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_the_network_equals_the_equations(vgg):
    model, inputs = lively(FGA(vgg)).eval(), random_input(1, 37, 50)
    torch.testing.assert_close(model(*inputs, side_outputs=True), plain_fga(model, *inputs), atol=1e-5, rtol=1e-4)
