import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import lively, random_input, same_weights, save, scene, small_model
from precision import Emulated
from torch import nn

from rgbd_sod import Predictor, evaluate, evaluate_maps, predict, preprocess, read_pair
from rgbd_sod.data.masks import to_grey
from rgbd_sod.inference.fusion import fuse
from rgbd_sod.inference.probabilities import probabilities

PHOTO, DEPTH, _ = scene()


def test_predict_is_the_sigmoid_of_the_resized_logits(model):
    logits = model(*(x[None] for x in preprocess(PHOTO, DEPTH, model.input_size)))
    expected = nn.functional.interpolate(logits, (60, 80), mode="bilinear").sigmoid()[0, 0]
    saliency = predict(model, PHOTO, DEPTH)
    assert saliency.dtype == np.float32 and np.allclose(saliency, expected.detach(), atol=2e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_model_is_left_as_it_was(model, data, dtype):
    model.to(dtype).train().backbone.eval()
    before = copy.deepcopy(model)
    predict(model, PHOTO, DEPTH)
    evaluate(model, data)
    assert same_weights(model, before) and next(model.parameters()).dtype == dtype
    assert [m.training for m in model.modules()] == [m.training for m in before.modules()]


def test_a_predictor_is_a_snapshot(model):
    with torch.inference_mode():
        predictor = Predictor(model)
    before = predictor(PHOTO, DEPTH)
    model.head.bias.data += 1
    assert np.array_equal(predictor(PHOTO, DEPTH), before)


@pytest.mark.parametrize("name", ["rd3d_r50", "fga_vgg16", "sidecar_dinov2s"])
def test_bfloat16_stays_close(name):
    model = small_model(name)
    assert np.abs(Predictor(model, precision="bf16")(PHOTO, DEPTH) - predict(model, PHOTO, DEPTH)).mean() < 0.02


@pytest.mark.parametrize("name", ["rd3d_r50", "sidecar_dinov2s"])
def test_the_benchmarks_emulation_rounds_as_bfloat16_does(name):
    model = small_model(name)
    predictor = Predictor(model, precision="bf16")
    with Emulated():
        emulated = predictor(PHOTO, DEPTH)
    exact = predict(model, PHOTO, DEPTH)
    assert np.abs(emulated - exact).mean() == pytest.approx(np.abs(predictor(PHOTO, DEPTH) - exact).mean(), rel=0.5)


@pytest.mark.parametrize("name", ["rd3d_r50", "sidecar_mnv3", "sidecar_sam2"])
def test_fusing_leaves_no_norm_or_hardswish(name):
    model = small_model(name, **({"backbone": "resnet18"} if name == "rd3d_r50" else {}))
    assert not any(isinstance(m, nn.BatchNorm2d | nn.Hardswish) for m in fuse(model).modules())


def test_fusing_folds_a_head_into_the_convolution_before_it():
    model, inputs = small_model("fga_vgg16"), random_input(1, 32, 32)
    fused = fuse(model)
    assert len(fused.final.conv.conv.weight) == 1
    torch.testing.assert_close(fused(*inputs), model(*inputs), atol=1e-3, rtol=0)


@pytest.mark.parametrize("batch_size", [None, 3])
def test_a_stream_keeps_order_when_the_camera_reuses_its_buffers(model, batch_size):
    def camera():
        photo, depth = PHOTO.copy(), DEPTH.copy()
        for seed in range(7):
            photo[:], depth[:], _ = scene(seed)
            yield photo, depth

    predictor = Predictor(model, precision="fp32")
    expected = [predictor(*scene(seed)[:2]) for seed in range(7)]
    assert np.allclose(list(predictor.stream(camera(), batch_size=batch_size)), expected, atol=1e-3)


def test_a_stream_reads_only_a_little_ahead(model):
    taken = []
    next(Predictor(model).stream(((taken.append(0) or PHOTO, None) for _ in range(1000)), batch_size=2))
    assert len(taken) <= 4


@pytest.mark.parametrize("bad", [("missing.png", None), "not a pair"])
def test_a_stream_fails_only_in_the_bad_items_turn(model, bad):
    masks = []
    with pytest.raises((OSError, ValueError)):
        masks.extend(Predictor(model).stream([(PHOTO, DEPTH)] * 3 + [bad], batch_size=2))
    assert len(masks) == 3


def test_evaluate_equals_scoring_the_saved_maps(model, data, tmp_path):
    for index in range(5):
        save(tmp_path / f"maps/{index}.png", to_grey(predict(model, *scene(index)[:2])))
    scores, expected = evaluate(model, data, batch_size=2), evaluate_maps(tmp_path / "maps", data / "GT")
    assert scores.as_dict() == pytest.approx(expected.as_dict() | {"used_depth": True}, abs=1e-3)
    assert evaluate(model, data, use_depth=False).used_depth is False


def test_no_score_from_bad_input(model, data):
    with pytest.raises(ValueError, match="twice"):
        evaluate(model, [data, data])
    (data / "depth/2.png").write_bytes(b"")
    with pytest.raises(OSError, match=r"2\.png"):
        evaluate(model, data)
    model.head.bias.data.fill_(torch.nan)
    with pytest.raises(ValueError, match="NaN"):
        evaluate(model, data)


@pytest.mark.parametrize("size", [(60, 80), (17, 9), (300, 500)])
def test_logits_are_resized_as_torch_does(size):
    logits = 5 * torch.randn(1, 1, 32, 32)
    expected = nn.functional.interpolate(logits, size, mode="bilinear").sigmoid()[0, 0]
    assert np.allclose(probabilities(logits[0, 0].numpy(), read_pair(np.zeros((*size, 3)))), expected, atol=1e-4)


class Reuses(nn.Module):
    """Reads a convolution's output as well as its norm's."""

    input_size = 32

    def __init__(self):
        super().__init__()
        self.block = nn.Sequential(nn.Conv2d(3, 1, 3, padding=1), nn.BatchNorm2d(1), nn.ReLU(inplace=True))

    def forward(self, rgb, depth):
        y = self.block[0](rgb)
        return y + self.block[2](self.block[1](y))


class ReadsWeights(Reuses):
    def forward(self, rgb, depth):
        return self.block(rgb) * self.block[1].weight.sum()


@pytest.mark.parametrize("kind", [Reuses, ReadsWeights])
def test_a_fused_copy_equals_its_model_or_is_not_used(kind):
    model = lively(kind())
    assert np.allclose(Predictor(model, precision="fp32")(PHOTO), predict(model, PHOTO), atol=1e-5)


@pytest.mark.parametrize("layer", ["edges.0", "edges.1", "edges.2", "head"])
def test_hooks_go_on_running(model, layer):
    plain, seen = predict(model, PHOTO, DEPTH), []
    model.get_submodule(layer).register_forward_hook(lambda _, __, output: seen.append(1) or output + 1)
    expected, predictor = predict(model, PHOTO, DEPTH), Predictor(model, precision="fp32")
    seen.clear()
    assert np.abs(predictor(PHOTO, DEPTH) - expected).max() < 1e-3 < np.abs(plain - expected).max() and seen == [1]


def test_threads_share_a_model_that_is_training(model):
    expected, before, modes = predict(model, PHOTO, DEPTH), copy.deepcopy(model.train()), []
    model.head.register_forward_hook(lambda *_: modes.append(model.training))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(predict, [model] * 12, [PHOTO] * 12, [DEPTH] * 12))
    assert np.allclose(results, expected, atol=1e-4)
    assert same_weights(model, before) and all(modes) and all(module.training for module in model.modules())


@pytest.mark.parametrize("name", ["rd3d_r50", "sidecar_dinov2s", "sidecar_mnv3", "exported"])
def test_a_predictor_can_be_pickled_and_copied(name, exported):
    predictor = Predictor(exported if name == "exported" else small_model(name))
    expected = predictor(PHOTO, DEPTH)
    for twin in (pickle.loads(pickle.dumps(predictor)), copy.deepcopy(predictor), predictor):
        assert np.allclose(twin(PHOTO, DEPTH), expected, atol=1e-4)


def test_a_nan_is_never_returned(model):
    model.head.bias.data.fill_(torch.nan)
    for run in (
        Predictor(model),
        lambda *pair: predict(model, *pair),
        lambda *pair: list(Predictor(model).stream([pair])),
    ):
        with pytest.raises(ValueError, match="NaN"):
            run(PHOTO, DEPTH)
