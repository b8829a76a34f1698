import numpy as np
import pytest
from helpers import save, scene
from PIL import Image, ImageCms
from scipy import ndimage

from rgbd_sod import cutout

RED, GREEN = np.array([200, 40, 30]), np.array([20, 220, 60])


@pytest.fixture(params=[(480, 640), (1503, 2001)], scope="module")
def disc(request):
    """A red disc on green, its true opacity, and a map that is soft, too large and has a smudge."""
    height, width = request.param
    y, x = np.ogrid[:height, :width]
    inwards = height / 3 - np.hypot(y - height / 2, x - width / 2)
    truth = (inwards / 2 + 0.5).clip(0, 1)
    saliency = 1 / (1 + np.exp((-(inwards + width / 500) * 400 / width).clip(-30, 30)))
    saliency[: height // 8, : width // 8], saliency[-6:, -6:] = 0.4, 1
    return (truth[..., None] * RED + (1 - truth[..., None]) * GREEN).astype(np.uint8), truth, saliency


def test_the_edge_follows_the_photo_with_no_smudge_and_no_fringe(disc):
    photo, truth, saliency = disc
    rgba = np.asarray(cutout(photo, saliency))
    alpha = rgba[..., 3]
    assert np.abs(alpha / 255 - truth).sum() < 0.15 * np.abs(saliency - truth)[len(truth) // 8 : -6].sum()
    assert ndimage.label(alpha)[1] == 1 and not rgba[alpha == 0].any()
    assert np.abs(rgba[alpha > 0][:, :3] - RED).max() < 30
    assert (
        np.array_equal(rgba[alpha == 255][:, :3].max(0) >= RED, [True] * 3)
        and (rgba[len(rgba) // 2, rgba.shape[1] // 2] == (*RED, 255)).all()
    )


def test_where_colour_says_nothing_the_map_decides():
    mask = scene(height=240, width=320)[2]
    photo = np.random.default_rng(0).integers(0, 256, (240, 320, 3), np.uint8)
    rgba = np.asarray(cutout(photo[..., ::-1], mask, channel_order="bgr"))
    assert np.array_equal(rgba, np.dstack([photo, np.full(mask.shape, 255)]) * mask[..., None])
    assert (
        not np.asarray(cutout(photo, np.zeros((24, 32)))).any()
        and np.asarray(cutout(photo, np.ones((24, 32))))[..., 3].all()
    )


def test_erased_pixels_stay_erased_and_the_profile_is_kept(run, saved, tmp_path, monkeypatch):
    photo, _, mask = scene()
    alpha, profile = (
        np.full(mask.shape, 255, np.uint8),
        ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(),
    )
    alpha[:30] = 0
    path = save(tmp_path / "photo.png", np.dstack([photo, alpha]), icc_profile=profile)
    monkeypatch.setattr("rgbd_sod.inference.predictor.probabilities", lambda *_: mask.astype(np.float32))
    for _ in range(2):
        assert run("predict", path, "-m", saved, "-o", tmp_path / "out.png", "--style=cutout")[0] == 0
    for picture in (cutout(path, mask), Image.open(tmp_path / "out.png")):
        assert np.array_equal(np.asarray(picture).any(2), mask & (alpha > 0)) and picture.info["icc_profile"] == profile
