"""What every architecture and variant promises to a user's own loop."""

import copy
import pickle
import shutil

import numpy as np
import pytest
import torch
from helpers import SMALL, assert_responds, lively, random_input, same_weights, scene, small_model
from timm.layers import freeze_batch_norm_2d
from torch import nn
from torch.optim.swa_utils import AveragedModel

import rgbd_sod
from rgbd_sod.zoo.registry import ARCHITECTURES

CASES = [pytest.param(name, SMALL[name], id=name) for name in ARCHITECTURES] + [
    pytest.param(name, SMALL[name] | {"variant": variant}, id=f"{name}-{variant}")
    for name, architecture in ARCHITECTURES.items()
    for variant in architecture.variants
]


@pytest.mark.parametrize("name, options", CASES)
def test_contract(name, options, tmp_path):
    model = rgbd_sod.create_model(name, pretrained=False, input_size=64, **options)
    assert model.training and all(parameter.requires_grad for parameter in model.parameters())
    assert_responds(lively(model).eval())
    model.train()
    check_batch_of_one_trains_at_an_odd_size(model)
    check_predict_sees_every_update(model)
    check_frozen_norms_stay_frozen(model)
    if options.get("variant"):  # they are made of the same layers, so the rest holds for them too
        loaded = rgbd_sod.create_model(f"local-dir:{rgbd_sod.save_model(model, tmp_path)}")
        assert loaded.origin.options == model.origin.options
        return
    inputs = random_input(1, 64, 64)
    with torch.no_grad():
        expected = model.eval()(*inputs)
        with torch.autocast("cpu", torch.bfloat16):
            assert (model(*inputs).float() - expected).std() < 0.5 * expected.std()
        for twin in copies(model, tmp_path / "model"):
            torch.testing.assert_close(twin(*inputs), expected, atol=2e-3, rtol=0)


def check_batch_of_one_trains_at_an_odd_size(model):
    logits = model(*random_input(1, 75, 101))
    assert logits.shape == (1, 1, 75, 101)
    rgbd_sod.bce_iou_loss(logits, torch.ones_like(logits)).backward()
    assert [name for name, p in model.named_parameters() if p.grad is None or not p.grad.isfinite().all()] == []


def check_predict_sees_every_update(model):
    photo, depth, _ = scene()
    before = rgbd_sod.predict(model, photo, depth)
    torch.optim.SGD(model.parameters(), lr=1e-5, fused=True).step()
    stepped = rgbd_sod.predict(model, photo, depth)
    for parameter in model.parameters():
        parameter.data.mul_(0.98)
    latest = rgbd_sod.predict(model, photo, depth)
    assert not np.array_equal(before, stepped) and not np.array_equal(stepped, latest)
    assert np.abs(rgbd_sod.Predictor(model, precision="fp32")(photo, depth) - latest).max() < 1e-3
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
    assert loaded.origin.options == model.origin.options and loaded.input_size == 64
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


FOUR_LEVELS = [
    *(("sidecar_mnv3", {"backbone": name}) for name in ("convnext_atto", "pvt_v2_b0", "swin_tiny_patch4_window7_224")),
    ("fga_vgg16", {"backbone": "convnext_atto"}),
    *(
        ("rd3d_r50", {"backbone": "convnext_atto", "encoder": name})
        for name in ("input_fusion", "two_stream", "siamese")
    ),
]


@pytest.mark.parametrize("name, options", FOUR_LEVELS, ids=str)
def test_a_four_level_backbone_trains_and_reloads(name, options, data, tmp_path):
    model = rgbd_sod.create_model(name, pretrained=False, input_size=50, **options)
    before = copy.deepcopy(model.backbone)
    rgbd_sod.train(model, data, tmp_path / "run", steps=1, batch_size=2, progress=False, device="cpu")
    inputs = random_input(1, 75, 101)
    assert not same_weights(model.backbone, before)
    torch.testing.assert_close(rgbd_sod.create_model(f"local-dir:{tmp_path / 'run'}")(*inputs), model(*inputs))


@pytest.mark.parametrize(
    "name, backbone, reason",
    [
        ("rd3d_r50", "test_vit", "feature levels"),
        ("fga_vgg16", "test_vit", "feature levels"),
        ("rd3d_r50", "convnext_atto", "siamese"),
        ("rd3d_r50", "res2net50_26w_4s", "splits or joins"),
        ("rd3d_r50", "ghostnet_050", "splits or joins"),
    ],
)
def test_a_backbone_that_cannot_work_is_refused_when_it_is_built(name, backbone, reason):
    with pytest.raises(ValueError, match=reason):
        rgbd_sod.create_model(name, pretrained=False, backbone=backbone)


@pytest.mark.parametrize("name", ["fga_vgg16", "rd3d_r50"])
def test_double_backward_and_function_transforms(name):
    model, (rgb, depth) = small_model(name), random_input(1)
    (first,) = torch.autograd.grad(model(rgb.requires_grad_(), depth).square().mean(), rgb, create_graph=True)
    assert torch.autograd.grad(first.square().sum(), rgb)[0].abs().max() > 0
    by_transform = torch.func.grad(lambda x: model(x, depth).square().mean())(rgb.detach())
    assert (by_transform - first).norm() < 1e-3 * first.norm()


@pytest.mark.parametrize("habit", ["bytes", "normalised", "millimetres", "integers"])
@pytest.mark.parametrize("training", [False, True])
def test_input_of_the_wrong_scale_is_refused(habit, training):
    model, (rgb, depth) = rgbd_sod.create_model("sidecar_mnv3", False, **SMALL["sidecar_mnv3"]), random_input()
    wrong = {
        "bytes": (255 * rgb, depth),
        "normalised": ((rgb - 0.45) / 0.22, depth),
        "millimetres": (rgb, 4000 * depth),
        "integers": (rgb, (4000 * depth).int()),
    }
    for _ in range(3):
        with pytest.raises(ValueError, match=r"\[0, 1\]"):
            model.train(training)(*wrong[habit])


def test_a_training_loop_reads_no_value_after_its_first_steps(model):
    inputs = random_input()
    for _ in range(2):
        model.train()(*inputs)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        model(*inputs)
    assert not {"aten::item", "aten::amin"} <= {event.name for event in profile.events()}


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_no_norm_gets_channels_last_on_a_device_where_that_is_unsafe(name, monkeypatch):
    model, inputs, plain = small_model(name), random_input(2, 64, 64), []
    expected = model(*inputs)
    monkeypatch.setattr("rgbd_sod.layers.basic.CHANNELS_FIRST_DEVICES", ("cpu",))
    for norm in (module for module in model.modules() if isinstance(module, nn.BatchNorm2d)):
        norm.register_forward_pre_hook(lambda _, given: plain.append(given[0].is_contiguous()))
    torch.testing.assert_close(model(*inputs), expected, atol=5e-3, rtol=0)
    assert plain and all(plain)
