"""Files from every released format version still open. Never regenerate these fixtures; add new ones."""

import json
import shutil
import zlib

import numpy as np
import pytest
import torch
from helpers import FIXTURES, scene

import rgbd_sod
from rgbd_sod.tensor_files import read_tensors, write_tensors

LAYOUTS = {"fga_vgg16": 3348658924, "rd3d_r50": 3170814420, "sidecar_dinov2s": 859315739, "sidecar_mnv3": 1649664001}


@pytest.fixture
def version_1(tmp_path):
    """A saved model, its data, and a run from it that was cut short after the first of three steps."""
    shutil.unpack_archive(FIXTURES / "format_1.zip", tmp_path)
    return tmp_path


def resume(folder):
    model = rgbd_sod.create_model(f"local-dir:{folder / 'model'}").requires_grad_(False)
    model.head.requires_grad_(True)
    settings = {"steps": 3, "batch_size": 2, "augmentation": "none", "lr": 0.01, "frozen_norms": "all"}
    return rgbd_sod.train(model, folder / "data", folder / "run", device="cpu", progress=False, **settings)


def test_a_version_1_model_opens(version_1):
    model = rgbd_sod.create_model(f"local-dir:{version_1 / 'model'}")
    assert np.allclose(rgbd_sod.predict(model, *scene()[:2]), np.load(version_1 / "saliency.npy"), atol=1e-4)


def test_a_version_1_run_resumes(version_1):
    assert torch.allclose(resume(version_1).head.weight, torch.tensor(np.load(version_1 / "head.npy")), atol=1e-4)


def test_a_newer_state_is_refused(version_1):
    path = version_1 / "run/training_state.safetensors"
    tensors, header = read_tensors(path)
    write_tensors(path, tensors, header | {"format_version": 2})
    with pytest.raises(ValueError, match="version 2"):
        resume(version_1)


@pytest.mark.parametrize("name", rgbd_sod.list_models())
def test_tensor_names_and_shapes_are_those_released(name):
    with torch.device("meta"):
        state = rgbd_sod.create_model(name, pretrained=False).state_dict()
    layout = sorted((key, list(value.shape)) for key, value in state.items())
    assert zlib.crc32(json.dumps(layout).encode()) == LAYOUTS[name]
