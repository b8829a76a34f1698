"""Small scenes, data sets and models for the tests."""

import copy
import functools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub.errors import LocalEntryNotFoundError
from PIL import Image
from torch import nn
from torch.optim.swa_utils import update_bn

import rgbd_sod

TESTS = Path(__file__).parent
EXAMPLES = TESTS.parent / "examples"
FIXTURES = TESTS / "fixtures"
# Each architecture on its cheapest backbone, where it takes a cheaper one.
SMALL = {
    "rd3d_r50": {"backbone": "test_resnet"},
    "fga_vgg16": {"backbone": "test_resnet"},
    "sidecar_dinov2s": {"backbone": "test_vit"},
    "sidecar_sam2": {"backbone": "test_vit"},
    "sidecar_mnv3": {"backbone": "mobilenetv3_small_050"},
}


def scene(seed=0, height=60, width=80):
    """Return a photo, 16-bit depth and a boolean mask of a disc in front of a sloping wall."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width]
    mask = np.hypot(y - height * rng.uniform(0.35, 0.65), x - width * rng.uniform(0.3, 0.7)) < min(height, width) / 4
    wall = np.dstack([40 + 60 * x / width, 60 + 60 * y / height, np.full(mask.shape, 150)])
    photo = np.where(mask[..., None], (230, 90, 40), wall).astype(np.uint8)
    return photo, np.where(mask, 900, 2000 + 600 * x / width + 200 * y / height).astype(np.uint16), mask


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def write_data_set(root, count, folders=("RGB", "depth", "GT"), first=0):
    for index in range(first, first + count):
        for folder, pixels in zip(folders, scene(index), strict=True):
            if folder:
                save(root / folder / f"{index}.png", pixels)
    return root


def random_input(batch=2, height=32, width=32):
    """Smooth shapes under noise, so that images differ at every scale."""
    shapes = nn.functional.interpolate(torch.rand(batch, 4, 4, 4), (height, width), mode="bilinear")
    planes = 0.7 * shapes + 0.3 * torch.rand(batch, 4, height, width)
    return planes[:, :3].contiguous(), planes[:, 3:].contiguous()


def calibration_input(size):
    """Random images, the tests' scenes, and some that are dark or have no depth."""
    scenes = [torch.stack(x) for x in zip(*(rgbd_sod.preprocess(*scene(n)[:2], size) for n in range(3)), strict=True)]
    rgb, depth = map(torch.cat, zip(random_input(5, size, size), scenes, strict=True))
    rgb[0], depth[1] = 0.05 * rgb[0], 0
    return rgb, depth


@torch.no_grad()
def lively(model, size=64):
    """Make an untrained model respond to its input, through every layer.

    Nothing is left at zero, and the norms get the statistics of real activations. With their initial ones the
    signal dies away, and a test would pass whatever the model was fed.
    """
    for parameter in model.parameters():
        if not parameter.any():
            parameter.normal_(0, 0.05) if parameter.ndim else parameter.fill_(0.5)
    rgb, depth = calibration_input(size)
    inputs = (rgb, depth) if hasattr(model, "input_size") else (rgb,)
    whole = nn.ModuleList([model])
    whole.forward = lambda _: model(*inputs)
    training = model.training
    update_bn([rgb], whole)
    return model.train(training)


@functools.cache
def _small_model(name, options):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = lively(
            rgbd_sod.create_model(name, pretrained=False, input_size=64, **SMALL[name] | dict(options))
        ).eval()
        assert_responds(model)
    if name == "sidecar_mnv3":  # tests of masks and objects use this one, which must mark something
        while (rgbd_sod.predict(model, *scene()[:2]) > 0.5).mean() < 0.25:
            model.head.bias.data += 0.05
    return model


def small_model(name="sidecar_mnv3", **options):
    return copy.deepcopy(_small_model(name, tuple(options.items())))


@torch.no_grad()
def assert_responds(model):
    """Another photo, and another depth map, must each move the logits by far more than any test's tolerance."""
    rgb, depth = random_input(2, 64, 64)
    same, other_photo, other_depth = model(rgb[[0, 1, 0]], depth[[0, 0, 1]])
    assert (same - other_photo).abs().max() > 0.05 and (same - other_depth).abs().max() > 0.05


def same_weights(first, second):
    a, b = first.state_dict(), second.state_dict()
    return a.keys() == b.keys() and all(torch.equal(a[key], b[key]) for key in a)


def python(*arguments, env=None):
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), timeout=600)
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def load_shipped(name, **options):
    """Skip the test if the pretrained networks can't be downloaded."""
    try:
        return rgbd_sod.create_model(name, **options)
    except OSError as error:
        if isinstance(error.__cause__, LocalEntryNotFoundError):
            pytest.skip(str(error))
        raise


def own_model(**options):
    """A user's plain module, registered as "mine". It returns a tuple, and its second map is smaller."""

    @rgbd_sod.register_model("mine")
    class Mine(nn.Module):
        input_size = 32

        def __init__(self, *, widths=(8, 8)):
            super().__init__()
            assert isinstance(widths, tuple)
            self.body = nn.Sequential(nn.Conv2d(4, widths[0], 3, padding=1), nn.BatchNorm2d(widths[0]), nn.ReLU())
            self.head = nn.Conv2d(widths[0], 1, 1)

        def forward(self, rgb, depth):
            logits = self.head(self.body(torch.cat([rgb, depth], dim=1)))
            return logits, logits[..., ::2, ::2]

    return Mine(**options)
