"""Files from every released format version still open. Never regenerate these fixtures; add new ones."""

import json
import shutil
import zlib

import numpy as np
import pytest
import torch
from helpers import FIXTURES, scene, small_model

import rgbd_sod
from rgbd_sod._utils.tensor_files import read_tensors, write_tensors

LAYOUTS = {
    "fga_vgg16": 3348658924,
    "rd3d_r50": 3170814420,
    "sidecar_dinov2s": 921058300,
    "sidecar_mnv3": 3646083766,
    "sidecar_sam2": 3326456888,
}


@pytest.fixture(params=[1, 2, 3, 4])
def version(request):
    return request.param


@pytest.fixture
def released(version, tmp_path):
    """A saved model, its data, and a run from it that was cut short after the first of three steps."""
    shutil.unpack_archive(FIXTURES / f"format_{version}.zip", tmp_path)
    return tmp_path


def resume(folder, **changes):
    model = rgbd_sod.create_model(f"local-dir:{folder / 'model'}").requires_grad_(False)
    model.head.requires_grad_(True)
    settings = {"steps": 3, "batch_size": 2, "augmentation": "none", "lr": 0.01, "frozen_norms": "all"}
    return rgbd_sod.train(model, folder / "data", folder / "run", device="cpu", progress=False, **settings | changes)


def test_a_released_model_opens(released):
    model = rgbd_sod.create_model(f"local-dir:{released / 'model'}")
    assert np.allclose(rgbd_sod.predict(model, *scene()[:2]), np.load(released / "saliency.npy"), atol=1e-4)


def test_a_sidecar_keeps_the_options_that_it_was_trained_with(released, version):
    model = rgbd_sod.create_model(f"local-dir:{released / 'model'}")
    saved_again = rgbd_sod.create_model(f"local-dir:{rgbd_sod.save_model(model, released / 'model')}")
    assert model.depth_tint == saved_again.depth_tint == (version > 1)
    assert model.robust_input == saved_again.robust_input == (version > 2)
    assert model.depth_extremes == saved_again.depth_extremes == (version > 3)
    assert not (released / "model/README.generated.md").exists()


def test_sam_keeps_the_cues_that_it_was_trained_with(tmp_path):
    path = rgbd_sod.save_model(small_model("sidecar_sam2", depth_extremes=False), tmp_path) / "config.json"
    config = json.loads(path.read_text())
    del config["options"]["depth_extremes"]
    path.write_text(json.dumps(config | {"format_version": 3}))
    assert not rgbd_sod.create_model(f"local-dir:{tmp_path}").sidecar.depth_extremes


def test_a_released_run_resumes(released):
    for model in resume(released), rgbd_sod.create_model(f"local-dir:{released / 'run'}"):
        assert torch.allclose(model.head.weight, torch.tensor(np.load(released / "head.npy")), atol=1e-4)


def test_a_released_run_can_be_made_longer_but_not_given_other_data(released):
    first = resume(released).head.weight
    assert not torch.equal(resume(released, steps=4).head.weight, first)
    shutil.copy(released / "data/GT/0.png", released / "data/GT/1.png")
    with pytest.raises(FileExistsError, match="data was"):
        resume(released, steps=5)


def test_a_newer_state_is_refused(released):
    path = released / "run/training_state.safetensors"
    tensors, header = read_tensors(path)
    write_tensors(path, tensors, header | {"format_version": 99})
    with pytest.raises(ValueError, match="version 99"):
        resume(released)


@pytest.mark.parametrize("name", rgbd_sod.list_models())
def test_tensor_names_and_shapes_are_those_released(name):
    with torch.device("meta"):
        state = rgbd_sod.create_model(name, pretrained=False).state_dict()
    layout = sorted((key, list(value.shape)) for key, value in state.items())
    assert zlib.crc32(json.dumps(layout).encode()) == LAYOUTS.get(name)
