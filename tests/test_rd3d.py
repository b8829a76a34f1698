import numpy as np
import pytest
import timm
import torch
from fixtures.rd3d_checkpoint.seeded_checkpoint import seeded_checkpoint, seeded_input
from helpers import FIXTURES, lively, random_input, small_model
from references import plain_rd3d
from torch import nn

import rgbd_sod
from rgbd_sod.models.rd3d.folded import FoldedConv3d, fold, unfold


@pytest.fixture(scope="module")
def checkpoint():
    return seeded_checkpoint()


@pytest.mark.parametrize("prefix", ["", "module."])
@pytest.mark.parametrize("unused_blocks", [True, False])
def test_the_authors_checkpoint_gives_their_logits(tmp_path, checkpoint, prefix, unused_blocks):
    state = {prefix + key: value for key, value in checkpoint.items() if unused_blocks or "reductione" not in key}
    torch.save(state, tmp_path / "RD3D.pth")
    model = rgbd_sod.create_model("rd3d_r50", checkpoint=tmp_path / "RD3D.pth")
    (tmp_path / "RD3D.pth").unlink()
    assert not model.training and model.input_size == 352
    assert sum(parameter.numel() for parameter in model.parameters()) == 46_900_225
    assert (
        np.abs(model(*seeded_input()).detach().numpy() - np.load(FIXTURES / "rd3d_checkpoint/logits.npy")).max() < 1e-4
    )


class RunsCode:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_other_checkpoints_are_refused_and_never_run(tmp_path):
    for state in ({"resnet.conv1.weight": torch.zeros(1)}, {"weight": RunsCode(tmp_path / "ran")}, [1]):
        torch.save(state, tmp_path / "other.pth")
        with pytest.raises(ValueError, match=r"other\.pth"):
            rgbd_sod.create_model("rd3d_r50", checkpoint=tmp_path / "other.pth")
    assert not (tmp_path / "ran").exists()


def assert_same_values_and_gradients(ours, plain, leaves):
    torch.testing.assert_close(ours, plain)
    direction = torch.randn_like(ours)
    torch.testing.assert_close(*(torch.autograd.grad(output, leaves, direction) for output in (ours, plain)))


@pytest.mark.parametrize("slices", [1, 2, 3, 5])
@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize(
    "kernel, stride", [((3, 3, 3), 1), ((3, 3, 3), 2), ((1, 3, 3), 2), ((1, 1, 1), 1), ((1, 1, 1), 2)]
)
def test_a_folded_convolution_is_conv3d(slices, groups, kernel, stride):
    conv = FoldedConv3d(4, 6, kernel, (1, stride, stride), [size // 2 for size in kernel], groups=groups).double()
    x = torch.randn(2, 4, slices, 7, 6, dtype=torch.double, requires_grad=True)
    assert_same_values_and_gradients(unfold(conv(fold(x)), 6), nn.Conv3d.forward(conv, x), [x, *conv.parameters()])
    with torch.no_grad():  # a small map then takes another path
        small = x[..., :2, :1]
        torch.testing.assert_close(unfold(conv(fold(small)), 6), nn.Conv3d.forward(conv, small))


@pytest.mark.parametrize("training", [False, True])
def test_the_whole_folded_network_is_conv3d(training):
    model = small_model("rd3d_r50", backbone="resnet18").double().train(training)
    inputs = [x.double() for x in random_input(2, 40, 33)]
    assert_same_values_and_gradients(model(*inputs), plain_rd3d(model, *inputs), list(model.parameters()))


@pytest.mark.parametrize("name", ["resnet18", "resnet26d", "mobilenetv3_small_050", "regnety_002"])
def test_an_inflated_network_starts_as_the_2d_one_on_each_slice(name):
    network = lively(timm.create_model(name, features_only=True)).eval()
    first, second = torch.rand(2, 1, 3, 32, 48)
    inflated = rgbd_sod.inflate(network)(torch.cat([first, second], dim=1))
    for ours, *slices in zip(inflated, network(first), network(second), strict=True):
        torch.testing.assert_close(ours, torch.cat(slices, dim=1), atol=1e-4, rtol=1e-4)


def test_layers_without_a_3d_form_are_named():
    with pytest.raises(ValueError, match=r"fc \(Linear\)"):
        rgbd_sod.inflate(timm.create_model("resnet10t"))
