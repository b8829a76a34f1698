import json

import numpy as np
import pytest
from helpers import save
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from rgbd_sod import find_objects

INTRINSICS = FX, FY, CX, CY = 300.0, 310.0, 160.0, 118.0
ROWS, COLUMNS = np.mgrid[:240, :320]


def card(x, y, z, half):
    """The pixels that see a square card of this half width, facing the camera, with its centre at x, y, z."""
    return (np.abs((COLUMNS - CX) * z / FX - x) < half) & (np.abs((ROWS - CY) * z / FY - y) < half)


NEAR, FAR = card(-0.2, 0.1, 1.0, 0.12), card(0.5, -0.2, 2.0, 0.3)
DEPTH = np.select([NEAR, FAR], [1000, 2000], 4000).astype(np.uint16)
SALIENCY = (NEAR | FAR).astype(np.float32)


def measure(saliency=SALIENCY, depth=DEPTH, **options):
    return find_objects(saliency, depth, **{"depth_unit": 0.001, "intrinsics": INTRINSICS} | options)


@pytest.mark.parametrize(
    "depth, unit", [(DEPTH, 0.001), (DEPTH / 1000, 1), (DEPTH[::2, ::2] * 5, 0.0002), (DEPTH / -1e3, 1)]
)
def test_a_scene_of_known_geometry(depth, unit):
    far, near = measure(depth=depth, depth_unit=unit)
    assert np.array_equal(near.mask, NEAR) and near.area == NEAR.sum() and near.box == Image.fromarray(NEAR).getbbox()
    assert (near.distance, far.distance) == pytest.approx((1, 2))
    assert near.position == pytest.approx((-0.2, 0.1, 1), abs=0.004)
    assert far.position == pytest.approx((0.5, -0.2, 2), abs=0.004)
    assert np.ptp(far.points, axis=0) == pytest.approx((0.6, 0.6, 0), abs=0.02)


@given(st.integers(0, 999), st.sampled_from([0, 65535]))
def test_holes_leaks_and_specks_move_nothing(seed, hole):
    rng = np.random.default_rng(seed)
    slanted = np.where(NEAR, 1000 + 3 * (COLUMNS - 100), 4000).astype(np.uint16)
    (clean,) = measure(NEAR, slanted)
    slanted[ndimage.zoom(rng.random((24, 32)), 10, order=0) < 0.3] = hole
    saliency = ndimage.binary_dilation(NEAR, iterations=2)
    saliency[rng.integers(20, size=5), rng.integers(300, size=5)] = True
    (found,) = measure(saliency, slanted)
    assert found.position == pytest.approx(clean.position, abs=0.015)
    assert len(found.points) == (NEAR & (slanted != hole)).sum() and found.points[:, 2].max() < 1.2


def test_an_object_that_recedes_keeps_its_far_end():
    (found,) = measure(NEAR, np.where(NEAR, 1000 + 14 * (COLUMNS - 64), 6000))
    assert len(found.points) == NEAR.sum()


def test_a_maximum_distance():
    assert [found.distance for found in measure(max_distance=1.5)] == pytest.approx([1])
    assert measure(depth=DEPTH * ~NEAR)[1].distance is None and not measure(depth=DEPTH * ~NEAR, max_distance=1.5)


def test_no_metres_are_guessed():
    assert [(o.distance, o.position, o.points) for o in find_objects(SALIENCY, DEPTH)] == [(None, None, None)] * 2
    assert find_objects(0 * SALIENCY) == []
    for options, reason in [
        ({"depth_unit": None}, "never guessed"),
        ({"depth": (DEPTH // 16).astype(np.uint8)}, "8-bit"),
        ({"depth": None}, "needs a depth map"),
        ({"depth": DEPTH[:100]}, "not aligned"),
        ({"intrinsics": np.eye(3)}, "fx, fy"),
        ({"saliency": 9 * SALIENCY - 4}, "sigmoid"),
    ]:
        with pytest.raises(ValueError, match=reason):
            measure(**options)


def test_the_command_writes_objects_and_applies_a_distance(run, saved, tmp_path, monkeypatch):
    monkeypatch.setattr("rgbd_sod.inference.predictor.probabilities", lambda *_: SALIENCY)
    files = save(tmp_path / "a.png", np.zeros((240, 320, 3), np.uint8)), save(tmp_path / "a_depth.png", DEPTH)
    command = "predict", *files, "-m", saved, "-o", tmp_path / "out/a.png", "--objects", "--max-distance=1.5"
    assert "--depth-unit" in run(*command)[2]
    for _ in range(2):
        assert run(*command, "--depth-unit=0.001", "--intrinsics", *INTRINSICS)[0] == 0
    (found,) = json.loads((tmp_path / "out/a.json").read_text())["objects"]
    assert found["position"] == pytest.approx([-0.2, 0.1, 1], abs=0.004)
    assert np.array_equal(np.asarray(Image.open(tmp_path / "out/a.png")) > 0, NEAR)
