import copy

import pytest
import timm
import torch
import torch.nn.functional as F
from helpers import lively, random_input
from references import plain_fga, plain_gate

from rgbd_sod.models.fga.gates import FactorizedGate
from rgbd_sod.models.fga.network import FGA


@pytest.fixture(scope="module")
def vgg():
    return timm.create_model("vgg16").eval()


@pytest.mark.parametrize("size", [(8, 8), (7, 5), (1, 2)])
def test_the_gate_equals_the_plain_formula(size):
    gate, x = FactorizedGate(6, 2).double(), torch.randn(3, 6, *size, dtype=torch.double, requires_grad=True)
    ours, plain = gate(x), plain_gate(gate, x)
    torch.testing.assert_close(ours, plain)
    leaves = [x, *gate.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), leaves) for y in (ours, plain)))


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
    model, inputs = (
        lively(FGA(copy.deepcopy(vgg)), size=32).eval().double(),
        [x.double() for x in random_input(1, 37, 50)],
    )
    torch.testing.assert_close(model(*inputs, side_outputs=True), plain_fga(model, *inputs))
