"""What every architecture and variant promises to a user's own loop."""

import copy
import pickle
import shutil

import numpy as np
import pytest
import torch
from helpers import SMALL, lively, random_input, scene, small_model
from timm.layers import freeze_batch_norm_2d
from torch import nn
from torch.optim.swa_utils import AveragedModel

import rgbd_sod
from rgbd_sod.zoo.registry import ARCHITECTURES

CASES = [pytest.param(name, {}, id=name) for name in ARCHITECTURES] + [
    pytest.param(name, SMALL[name] | {"variant": variant}, id=f"{name}-{variant}")
    for name, architecture in ARCHITECTURES.items()
    for variant in architecture.variants
]


@pytest.mark.parametrize("name, options", CASES)
def test_contract(name, options, tmp_path):
    model = rgbd_sod.create_model(name, pretrained=False, input_size=32, **options)
    assert model.training and all(parameter.requires_grad for parameter in model.parameters())
    lively(model)
    check_batch_of_one_trains_at_an_odd_size(model)
    check_predict_sees_every_update(model)
    check_frozen_norms_stay_frozen(model)
    inputs = random_input(1)
    with torch.no_grad():
        expected = model.eval()(*inputs)
        with torch.autocast("cpu", torch.bfloat16):
            assert (model(*inputs).float() - expected).abs().max() < 0.1 * (1 + expected.abs().max())
        for twin in copies(model, tmp_path / "model"):
            torch.testing.assert_close(twin(*inputs), expected, atol=1e-4, rtol=1e-4)


def check_batch_of_one_trains_at_an_odd_size(model):
    logits = model(*random_input(1, 75, 101))
    assert logits.shape == (1, 1, 75, 101)
    rgbd_sod.bce_iou_loss(logits, torch.ones_like(logits)).backward()
    assert [name for name, p in model.named_parameters() if p.grad is None or not p.grad.isfinite().all()] == []


def check_predict_sees_every_update(model):
    photo, depth, _ = scene()
    before = rgbd_sod.predict(model, photo, depth)
    torch.optim.SGD(model.parameters(), lr=1e-3, fused=True).step()
    stepped = rgbd_sod.predict(model, photo, depth)
    for parameter in model.parameters():
        parameter.data.mul_(0.98)
    latest = rgbd_sod.predict(model, photo, depth)
    assert not np.array_equal(before, stepped) and not np.array_equal(stepped, latest)
    assert np.abs(rgbd_sod.Predictor(model, precision="fp32")(photo, depth) - latest).max() < 1e-4
    model.zero_grad()


def check_frozen_norms_stay_frozen(model):
    for module in model.modules():
        module.training = not isinstance(module, nn.modules.batchnorm._BatchNorm)
    before = [buffer.clone() for buffer in model.buffers()]
    outputs = model(*random_input(2), side_outputs=True)
    assert all(output.shape == (2, 1, 32, 32) and output.requires_grad for output in outputs)
    assert all(map(torch.equal, before, model.buffers()))


def copies(model, folder):
    yield pickle.loads(pickle.dumps(model))
    yield nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(model)).eval()
    yield freeze_batch_norm_2d(copy.deepcopy(model))
    averaged = AveragedModel(model, use_buffers=True)
    averaged.update_parameters(model)
    yield averaged
    loaded = rgbd_sod.create_model(f"local-dir:{rgbd_sod.save_model(averaged, folder)}")
    shutil.rmtree(folder)
    assert loaded.origin.options == model.origin.options and loaded.input_size == 32
    yield loaded


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_compiles_as_one_graph_for_training(name):
    model, inputs = small_model(name).train(), random_input(2, 64, 64)
    results = []
    for network in (model, torch.compile(model, fullgraph=True, backend="aot_eager")):
        loss = rgbd_sod.bce_loss(network(*inputs, side_outputs=True), inputs[1])
        gradients = torch.autograd.grad(loss, list(model.parameters()))
        results.append(torch.cat([gradient.flatten() for gradient in gradients]))
    assert (results[0] - results[1]).norm() < 0.02 * results[0].norm()


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_trains_under_bfloat16_autocast(name):
    model, (rgb, depth) = small_model(name).train(), random_input()
    with torch.autocast("cpu", torch.bfloat16):
        loss = rgbd_sod.bce_iou_loss(model(rgb, depth, side_outputs=True), depth)
    loss.backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize("name", ["rd3d_r50", "fga_vgg16"])
@pytest.mark.parametrize("backbone", ["resnet34", "resnet50", "resnet101", "vgg16"])
def test_other_backbones(name, backbone):
    with torch.device("meta"):
        model = rgbd_sod.create_model(name, pretrained=False, backbone=backbone)
        assert model(*random_input(2, 75, 101)).shape == (2, 1, 75, 101)


@pytest.mark.parametrize("name", ["rd3d_r50", "fga_vgg16"])
@pytest.mark.parametrize("backbone", ["convnext_atto", "test_vit"])
def test_a_backbone_without_five_levels_is_refused(name, backbone):
    with pytest.raises(ValueError, match="five feature levels"):
        rgbd_sod.create_model(name, pretrained=False, backbone=backbone)


def test_inverting_depth_changes_nothing_for_a_sidecar(model):
    rgb, depth = (x[None] for x in rgbd_sod.preprocess(*scene()[:2], size=64))
    torch.testing.assert_close(model(rgb, depth), model(rgb, 1 - depth), atol=1e-4, rtol=1e-4)
    assert not torch.equal(model(rgb, depth), model(rgb, depth * 0))


def test_the_depth_tint_acts_only_in_the_dark_and_ignores_inversion():
    rgb, depth = random_input()
    grey = rgb[:, :1].expand_as(rgb)
    tinted, plain = small_model(), small_model(depth_tint=False)
    assert torch.equal(tinted(rgb, depth), plain(rgb, depth))
    assert torch.allclose(tinted(0.05 * grey), plain(0.05 * grey), atol=1e-5)
    assert not torch.allclose(tinted(0.05 * grey, depth), plain(0.05 * grey, depth), atol=1e-4)
    assert torch.allclose(tinted(0.05 * rgb, depth), tinted(0.05 * rgb, 1 - depth), atol=1e-4)
