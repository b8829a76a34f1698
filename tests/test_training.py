import copy
import json
import random
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from helpers import random_input, same_weights, scene, small_model, write_data_set
from PIL import Image

import rgbd_sod
from rgbd_sod.training.adapters import add_adapters, merge_adapters
from rgbd_sod.training.loop import Trainer
from rgbd_sod.training.recipes import RECIPES, get_recipe

QUICK = {"steps": 3, "batch_size": 2, "progress": False, "device": "cpu"}


def read_log(folder):
    return [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("name", rgbd_sod.list_models())
def test_each_model_can_overfit_four_images(name, tmp_path):
    model, data = small_model(name), write_data_set(tmp_path / "data", 4)
    settings = {"lr": 5e-3, "backbone_lr": 1e-4, "frozen_norms": "none", "augmentation": "none", "frozen_stages": 5}
    rgbd_sod.train(model, data, tmp_path / "run", **QUICK | {"steps": 40, "batch_size": 4}, input_size=32, **settings)
    assert rgbd_sod.evaluate(model, data).s_measure > 0.85


@pytest.mark.parametrize(
    "name, recipe, sizes", [("rd3d_r50", "rd3d_paper", (32, 40, 48)), ("fga_vgg16", "fga_paper", (32,))]
)
def test_each_papers_recipe_runs(name, recipe, sizes, data, tmp_path):
    model = small_model(name)
    before = copy.deepcopy(model)
    rgbd_sod.train(model, data, tmp_path / "run", recipe, **QUICK, sizes=sizes)
    assert not same_weights(model, before) and model.input_size == RECIPES[recipe].input_size
    assert read_log(tmp_path / "run")[-1]["size"] == sizes[-1]


def test_the_papers_schedules():
    factors = [RECIPES["fga_paper"].rate_factor(step, 60_000) for step in (0, 39_999, 40_000, 50_000)]
    assert factors == pytest.approx([1, 1, 0.1, 0.01])
    assert [RECIPES["rd3d_paper"].rate_factor(step, 100) for step in (0, 50)] == pytest.approx([1, 0.5])


@pytest.mark.parametrize("alone", [False, True])
def test_merging_adapters_changes_nothing_and_leaves_no_trace(alone):
    model, inputs = small_model("rd3d_r50"), random_input()
    keys = list(model.state_dict())
    add_adapters(model, lambda *_: 4, alone)
    for name, parameter in model.named_parameters():
        if name.endswith("up.weight"):
            parameter.data.normal_(0, 0.05)
    expected = model(*inputs)
    merge_adapters(model)
    torch.testing.assert_close(model(*inputs), expected, atol=1e-4, rtol=1e-4)
    assert list(model.state_dict()) == keys and all(parameter.requires_grad for parameter in model.parameters())


def test_a_low_rank_run_validates_logs_and_saves(model, data, tmp_path):
    before, run = copy.deepcopy(model), tmp_path / "run"
    rgbd_sod.train(model, data, run, "robust", validation_names=["0", "1"], rank=2, frozen_stages=1, **QUICK)
    assert same_weights(rgbd_sod.create_model(f"local-dir:{run}"), model)
    assert same_weights(model.backbone[0], before.backbone[0])
    change = model.backbone[4][-1][0].conv.weight - before.backbone[4][-1][0].conv.weight
    assert torch.linalg.matrix_rank(change.flatten(1), rtol=1e-2) in (1, 2)
    assert read_log(run)[-1]["s_measure"] == pytest.approx(
        rgbd_sod.evaluate(model, data, names=["0", "1"]).s_measure, abs=1e-3
    )
    card = (run / "README.md").read_text()
    assert "data (3 images)" in card and str(tmp_path) not in card


def test_accumulation_gives_the_whole_batchs_gradient(model):
    batch, gradients = (*random_input(4), torch.rand(4, 1, 32, 32)), []
    for parts in (1, 2):
        recipe = get_recipe(batch_size=4, accumulation=parts, frozen_norms="all")
        trainer = Trainer(copy.deepcopy(model), recipe, torch.device("cpu"))
        trainer.step(batch, 0)
        gradients.append([parameter.grad for parameter in trainer.model.parameters()])
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)


def test_a_teacher_labels_only_what_has_no_masks(model, data, tmp_path):
    bare, teacher = write_data_set(tmp_path / "bare", 2, ("RGB", "depth", None)), small_model(width=16)
    with pytest.raises(ValueError, match="no folder of masks"):
        rgbd_sod.train(model, bare, tmp_path / "run", **QUICK)
    rgbd_sod.train(model, [data, bare], tmp_path / "run", teacher=teacher, **QUICK)
    first, _ = sorted((tmp_path / "run/teacher_masks").rglob("*.png"))
    assert np.mean(np.asarray(Image.open(first)) == (rgbd_sod.predict(teacher, *scene()[:2]) > 0.5)) > 0.99
    assert "bare (2 images, model-labelled)" in model.origin.training_data


def test_another_runs_folder_is_refused(saved, data, tmp_path):
    def train(folder=tmp_path / "run", data=data, **changes):
        return rgbd_sod.train(rgbd_sod.create_model(saved), data, folder, **QUICK | changes)

    first = train()
    files = {path: path.read_bytes() for path in (tmp_path / "run").iterdir()}
    for changes, reason in [
        ({"lr": 1.0}, "lr was"),
        ({"data": write_data_set(tmp_path / "other", 5, first=9)}, "data was"),
        ({"folder": data}, "not empty"),
    ]:
        with pytest.raises(FileExistsError, match=reason):
            train(**changes)
    assert {path: path.read_bytes() for path in (tmp_path / "run").iterdir()} == files
    assert same_weights(train(), first)


def test_divergence_stops_the_run_and_spares_the_model(model, data, tmp_path):
    before = copy.deepcopy(model)
    with pytest.raises(FloatingPointError, match="last good state"):
        rgbd_sod.train(model, data, tmp_path / "run", lr=1e30, **QUICK)
    assert same_weights(model, before)


def test_a_killed_run_resumes_to_the_same_weights(saved, data, tmp_path):
    settings = {"steps": 30, "batch_size": 2}
    unbroken = rgbd_sod.train(
        rgbd_sod.create_model(saved), data, tmp_path / "unbroken", "robust", device="cpu", **settings
    )
    run, moments = tmp_path / "run", random.Random(0)
    command = [sys.executable, "-m", "rgbd_sod", "train", data, "-o", run, "-m", saved, "--recipe", "robust"]
    command += ["--device=cpu", "--save-every=0", *(f"--set={key}={value}" for key, value in settings.items())]
    state = run / "training_state.safetensors"
    for _ in range(3):
        started = time.time()
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and not (state.exists() and state.stat().st_mtime > started):
                time.sleep(0.01)
            time.sleep(moments.uniform(0.1, 0.6))
            process.kill()
    resumed = rgbd_sod.train(rgbd_sod.create_model(saved), data, run, "robust", device="cpu", workers=1, **settings)
    assert same_weights(resumed, unbroken)
    assert [entry["step"] for entry in read_log(run)] == [20, 30]
