"""The sidecars' fixed image processing."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import random_input, scene, small_model

import rgbd_sod
from rgbd_sod.models.sidecar.cues import depth_cues
from rgbd_sod.models.sidecar.relight import relight
from rgbd_sod.models.sidecar.with_sam import soft_box

RGB, DEPTH = (x[None] for x in rgbd_sod.preprocess(*scene(height=240, width=320)[:2], size=224))


@pytest.mark.parametrize("name", ["sidecar_mnv3", "sidecar_sam2"])
@pytest.mark.parametrize("brightness", [1, 0.05])
def test_inverting_depth_changes_nothing(name, brightness):
    model, (rgb, depth) = small_model(name), random_input(1, 64, 64)
    torch.testing.assert_close(model(brightness * rgb, depth), model(brightness * rgb, 1 - depth), atol=5e-3, rtol=0)


@pytest.mark.parametrize("name", ["sidecar_mnv3", "sidecar_dinov2s"])
def test_depth_enters_the_backbone(name):
    model, (rgb, depth), seen = small_model(name), random_input(2, 64, 64), []
    model.semantics[0].register_forward_pre_hook(lambda _, given: seen.append(given[0]))
    model(rgb[[0, 0]], depth)
    assert (seen[0][0] - seen[0][1]).abs().max() > 0.01


def test_cues_ignore_the_range_and_the_holes_of_8_bit_depth():
    clean, spoiled = 0.1 + 0.8 * DEPTH, 0.4 + 0.15 * DEPTH
    spoiled[..., 20:40, 30:50] = spoiled[..., 100:110, 100:110] = spoiled[..., :6] = 0
    expected, cues = depth_cues(clean, True, True), depth_cues(spoiled, True, True)
    assert (cues[:, 0] - expected[:, 0]).abs().mean() < 0.05 * expected[:, 0].std()
    assert cues[0, 3, 15, 20].abs() > 1 and not depth_cues(0 * DEPTH, True, True).any()


@pytest.mark.parametrize("noise", [0, 8])
@pytest.mark.parametrize("near", range(4))
def test_cues_single_out_the_nearest_of_a_row(near, noise):
    millimetres, places = np.full((128, 128), 4000.0), [np.s_[..., 48:80, x : x + 16] for x in (12, 40, 68, 96)]
    for number, place in enumerate(places):
        millimetres[place] = 1200 if number == near else 2500
    millimetres += np.random.default_rng(0).normal(0, noise, millimetres.shape)
    _, depth = rgbd_sod.preprocess(np.zeros((128, 128, 3), np.uint8), millimetres.astype(np.uint16), size=128)
    cues = F.interpolate(depth_cues(depth[None], True, True), 128)[0]
    # Without noise the near one is all 0, like a hole, and only the last cue can keep it.
    for cue in (cues[0], cues[4]) if noise else (cues[4],):
        strengths = [cue[place].mean() for place in places]
        assert strengths.pop(near) > 1.4 * max(strengths) > 0


def test_lights_and_a_raised_black_do_not_hide_the_dark():
    dark, cues = 0.03 * RGB + 0.01 * torch.rand_like(RGB), depth_cues(DEPTH, True, True)
    expected, darkness = relight(dark, cues, True, True)
    lamp, stamp = dark.clone(), dark.clone()
    lamp[..., 20:28, 20:28] = stamp[..., 4:12, 4:90:2] = 1
    for photo in (lamp, stamp, dark + 40 / 255):
        lit, its_darkness = relight(photo, cues, True, True)
        assert its_darkness == darkness == 1 and (lit - expected).abs().mean() < 0.03
    assert torch.equal(relight(RGB, cues, True, True)[0], RGB)


def test_the_tint_shows_the_depth_in_the_dark():
    dark, cues = torch.full_like(RGB, 0.02), depth_cues(DEPTH, True, True)
    tinted, plain = (relight(dark, cues, tint, True)[0][0] for tint in (True, False))
    assert (tinted[0] - tinted[2])[DEPTH[0, 0] < 0.1].abs().mean() > 0.05 and torch.allclose(plain[0], plain[2])


def test_the_box_holds_every_object():
    logits = torch.full((1, 1, 40, 50), -8.0)
    logits[..., 4:8, 10:15] = logits[..., 20:30, 35:40] = 8
    torch.testing.assert_close(soft_box(logits), torch.tensor([[[0.2, 0.1], [0.8, 0.75]]]), atol=1e-3, rtol=0)
