"""A user's plain module works wherever ours do."""

import json

import numpy as np
import pytest
from helpers import EXAMPLES, own_model, same_weights, scene
from torch import nn

import rgbd_sod
from rgbd_sod.zoo.registry import ARCHITECTURES


def test_its_options_are_saved_however_it_was_built(tmp_path):
    for model in (
        own_model(widths=(5, 6)),
        rgbd_sod.create_model("mine", pretrained=False, widths=(5, 6), input_size=48),
    ):
        loaded = rgbd_sod.create_model(f"local-dir:{rgbd_sod.save_model(model, tmp_path)}")
        assert same_weights(loaded, model) and (loaded.input_size, loaded.training) == (model.input_size, False)
    assert "mine" in rgbd_sod.list_models() and "mine" not in rgbd_sod.list_models(pretrained=True)
    with pytest.raises(ValueError, match="no trained weights"):
        rgbd_sod.create_model("mine")


def test_every_way_to_run_it_agrees(tmp_path):
    model, pair = own_model(), scene()[:2]
    expected = rgbd_sod.predict(model, *pair)
    for source in (model, rgbd_sod.export_onnx(model, tmp_path / "mine.onnx")):
        assert (
            np.abs(rgbd_sod.Predictor(source, precision="fp32")(*pair) - expected).max() < 1e-5 < 0.01 * expected.std()
        )


def test_loading_says_what_to_import_and_imports_nothing(tmp_path):
    folder = rgbd_sod.save_model(own_model(), tmp_path)
    del ARCHITECTURES["mine"]
    with pytest.raises(ValueError, match=r"'mine' is not registered.*'helpers'"):
        rgbd_sod.create_model(f"local-dir:{folder}")
    assert "mine" not in ARCHITECTURES


def test_what_cannot_be_rebuilt_is_refused_before_training(data, tmp_path):
    class Unregistered(nn.Conv2d):
        input_size = 32

    for model, reason in (Unregistered(1, 1, 1), "register_model"), (own_model(widths=(4, object())), "JSON"):
        with pytest.raises(ValueError, match=reason):
            rgbd_sod.train(model, data, tmp_path / "run")
    for name in ("rd3d_r50", "mine", "a.b"):
        with pytest.raises(ValueError, match="name"):
            rgbd_sod.register_model(name)(Unregistered)


def test_the_command_runs_the_users_file_only_when_told_to(run, data, tmp_path):
    code, training = ("--code", EXAMPLES / "own_network.py"), ("train", data, "-m", "tiny_unet", "-o", tmp_path / "run")
    status, _, err = run(*training)
    assert status == 1 and "--code" in err
    assert run(*training, *code, "--option=width=4", "--epochs=1")[0] == 0
    assert json.loads((tmp_path / "run/config.json").read_text())["options"] == {"width": 4}
    assert json.loads(run("evaluate", data, "-m", tmp_path / "run", "--json", *code)[1])["count"] == 5
