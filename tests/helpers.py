"""Small scenes, data sets and models for the tests."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import rgbd_sod

TESTS = Path(__file__).parent
EXAMPLES = TESTS.parent / "examples"
FIXTURES = TESTS / "fixtures"
# Each architecture on its cheapest backbone, where it takes a cheaper one.
SMALL = {
    "rd3d_r50": {"backbone": "resnet18"},
    "fga_vgg16": {"backbone": "resnet18"},
    "sidecar_dinov2s": {"backbone": "test_vit"},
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


def lively(model):
    """Move everything off its initial value, so that no zero or identity hides a layer from a test."""
    with torch.no_grad():
        for name, value in model.state_dict().items():
            if value.is_floating_point() and not value.any():
                value.normal_(0, 0.05)
            elif name.endswith("running_var"):
                value.uniform_(0.7, 1.3)
    return model


def small_model(name="sidecar_mnv3", **options):
    torch.manual_seed(0)
    return lively(rgbd_sod.create_model(name, pretrained=False, input_size=64, **SMALL[name] | options)).eval()


def random_input(batch=2, height=32, width=32):
    return torch.rand(batch, 3, height, width), torch.rand(batch, 1, height, width)


def same_weights(first, second):
    a, b = first.state_dict(), second.state_dict()
    return a.keys() == b.keys() and all(torch.equal(a[key], b[key]) for key in a)


def python(*arguments, env=None):
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), timeout=600)
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout
