import numpy as np
import py_sod_metrics
import pytest
import torch
from helpers import save
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from rgbd_sod import SaliencyMetrics, evaluate_maps
from rgbd_sod.metrics import METRICS
from rgbd_sod.metrics.boundary_f import boundary_f_measure

pytestmark = pytest.mark.filterwarnings("ignore:This class will be removed", "ignore::RuntimeWarning")


def reference(pairs):
    results = {}
    for kind in ("Smeasure", "Emeasure", "Fmeasure", "WeightedFmeasure", "MAE"):
        metric = getattr(py_sod_metrics, kind)()
        for grey, mask in pairs:
            metric.step(grey, mask)
        results |= metric.get_results()
    scores = {"s_measure": results["sm"], "weighted_f": results["wfm"], "mae": results["mae"]}
    for letter in "fe":
        curve = results[f"{letter}m"]["curve"]
        scores |= {f"max_{letter}": curve.max(), f"mean_{letter}": curve.mean(), f"{letter}_curve": curve[::-1]}
        scores[f"adaptive_{letter}"] = results[f"{letter}m"]["adp"]
    return scores


def assert_agree(scores, expected):
    assert all(np.isfinite(getattr(scores, name)) for name in METRICS if name != "boundary_f")
    for name, value in expected.items():
        if not np.isnan(value).any():
            assert getattr(scores, name) == pytest.approx(value, abs=1e-4), name


def score(*pairs):
    metrics = SaliencyMetrics()
    for pair in pairs:
        metrics.update(*pair)
    return metrics.compute()


@pytest.mark.parametrize("mask_kind", ["empty", "full", "pixel", "box", "noise"])
@given(st.integers(0, 10**6), st.sampled_from(["noise", "narrow", "perfect", "black", "white", "sparse"]))
def test_agrees_with_pysodmetrics(mask_kind, seed, map_kind):
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 40, 2)
    mask, (y, x) = np.zeros(shape, bool), rng.integers(shape)
    mask[y, x] = True
    box = np.zeros(shape, bool)
    box[y : y + 9, x : x + 12] = True
    mask = {"empty": mask & False, "full": mask | True, "pixel": mask, "box": box, "noise": rng.random(shape) < 0.3}
    mask = mask[mask_kind].astype(np.uint8) * 255
    noise = rng.integers(0, 256, shape, np.uint8)
    maps = {"noise": noise, "narrow": noise // 4 + 70, "perfect": mask, "black": mask * 0, "white": mask | 255}
    grey = maps.get(map_kind, noise * (rng.random(shape) < 0.02))
    assert_agree(score((grey, mask)), reference([(grey, mask)]))


def test_curves_are_averaged_before_the_maximum():
    mask, narrow, wide = torch.zeros(3, 8, 8)
    mask[2:6, 2:6] = narrow[2:6, 2:4] = wide[2:6] = 1
    scores = score((torch.stack([narrow, wide])[:, None], mask.expand(2, 1, 8, 8)))
    assert (scores.max_f, scores.s_measure, scores.count) == pytest.approx((0.6889, 0.6371, 2), abs=1e-4)


def test_a_perfect_map_in_the_last_column_scores_one():
    mask = np.zeros((8, 8), bool)
    mask[2:5, -1] = True
    assert score((mask, mask)).s_measure == pytest.approx(1)


def test_logits_are_refused():
    with pytest.raises(ValueError, match="sigmoid"):
        score((torch.randn(8, 8), torch.ones(8, 8)))


def test_a_map_is_compared_at_its_masks_size(tmp_path):
    mask = np.zeros((40, 80), np.uint8)
    mask[:, 40:] = 255
    save(tmp_path / "masks/a_GT.png", mask)
    save(tmp_path / "maps/a.png", mask[:20, ::4].copy())
    scores = evaluate_maps(tmp_path / "maps", tmp_path / "masks", weighted_f=False)
    assert scores.max_f == 1 and 0 < scores.mae < 0.02 and scores.weighted_f is None


def test_a_folder_of_masks_is_read_whole_whatever_they_are_called(tmp_path):
    for name in ("a", "gas_mask", "colour_depth"):
        save(tmp_path / f"truth/{name}.png", np.eye(8, dtype=bool))
    assert evaluate_maps(tmp_path / "truth", tmp_path / "truth").count == 3


def test_published_maps(shared):
    maps, masks = shared / "data/SOD-maps/DSS", shared / "data/SOD-maps/GT"
    scores = evaluate_maps(maps, masks)
    assert (scores.s_measure, scores.mae, scores.max_f_of_means) == pytest.approx((0.751, 0.121, 0.844), abs=5e-4)
    pairs = [[np.asarray(Image.open(f / path.name).convert("L")) for f in (maps, masks)] for path in maps.iterdir()]
    assert_agree(scores, reference(pairs))


@given(st.integers(0, 10**6))
def test_boundary_f_follows_its_definition(seed):
    rng = np.random.default_rng(seed)
    field = ndimage.zoom(rng.random((2, 5, 6)), (1, *rng.integers(20, 60, 2)), order=1)
    mask, drawn = field[0] > 0.5, field[0] + 0.1 * field[1] > 0.55
    true, found = (x & ~ndimage.binary_erosion(x, border_value=1) for x in (mask, drawn))
    precision, recall = (
        (ndimage.distance_transform_edt(~b)[a] <= 0.004 * np.hypot(*mask.shape)).mean()
        for a, b in ((found, true), (true, found))
    )
    assert boundary_f_measure(drawn * np.uint8(255), mask) == pytest.approx(
        2 * precision * recall / (precision + recall)
    )


def test_boundary_f_of_saved_maps(tmp_path):
    mask = np.zeros((300, 400), np.uint8)  # outlines match within 2 pixels, and the border is none
    mask[:, 200:] = 255
    for name, shift in {"near": 2, "far": 3, "none": 400}.items():
        save(tmp_path / f"masks/{name}.png", mask)
        save(tmp_path / f"maps/{name}.png", mask * (np.arange(400) >= 200 + shift))
    scores = evaluate_maps(tmp_path / "maps", tmp_path / "masks", boundary_f=True)
    assert {image.name: image.boundary_f for image in scores.images} == {"near": 1, "far": 0, "none": 0}
    assert (
        scores.boundary_f == pytest.approx(1 / 3)
        and evaluate_maps(tmp_path / "maps", tmp_path / "masks").boundary_f is None
    )
