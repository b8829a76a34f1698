"""The recipes for the shipped weights, run for a few steps."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import load_shipped, random_input, save, write_data_set
from packing import Changes, encode
from recipes import PLANS
from ship import ship
from skimage.data import astronaut
from stage import Stage
from workspace import Workspace

import rgbd_sod
from rgbd_sod.data.masks import read_mask
from rgbd_sod.zoo import records
from rgbd_sod.zoo.changes import decode


@pytest.mark.parametrize("bits, error", [(4, 0.13), (8, 0.008)])
@pytest.mark.parametrize("scale", [1e-9, 100])
def test_codes_keep_nearly_all_of_a_change(bits, error, scale):
    change = scale * torch.randn(70, 81) * (torch.arange(70) > 9)[:, None]  # some blocks are all zero
    codes, scales = encode(change, bits)
    assert codes.nbytes + scales.nbytes < change.numel() * (bits + 0.3) / 8
    assert (decode(codes, scales)[: change.numel()] - change.flatten()).norm() < error * change.norm()


@pytest.mark.parametrize("rank", [0, 4])
def test_rounded_changes_stop_learning_and_a_share_of_each_is_kept(rank):
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Linear(64, 64))
    base = {key: value.clone() for key, value in model.state_dict().items()}
    changes = Changes(model, base, lambda *_: rank, eight_bits_up_to=0)
    parts = [tensor for _, tensor, _, _ in changes.parts]
    for tensor in [*parts, model[0].bias, model[1].bias]:
        tensor.data += torch.randn_like(tensor)
    changes.round(0.5)
    model(torch.randn(2, 64)).sum().backward()
    changes.pass_gradients()
    assert [tensor.grad is None for tensor in parts] == [index < len(parts) / 2 for index in range(len(parts))]
    changes.round(1)
    whole = {key: value - base[key] for key, value in model.state_dict().items()}
    changes.finish(0.6)
    for key, value in model.state_dict().items():
        assert (value - base[key] - 0.6 * whole[key]).norm() < 0.01 * whole[key].norm()


def test_both_teachers_label_the_subject(tmp_path):
    load_shipped("sidecar_sam2")
    write_data_set(tmp_path / "DUTS-TR", 1, ("RGB", None, "GT"))
    save(tmp_path / "NLPR-train/RGB/0.png", astronaut()[::2, ::2])
    save(tmp_path / "NLPR-train/depth/0.png", np.zeros((256, 256), np.uint8))
    space = Workspace(tmp_path, tmp_path / "runs")
    agreed, redrawn = (read_mask(space.nlpr(labels)[1][0].mask) for labels in ("consensus", "sidecar_sam2"))
    assert 0.1 < agreed.mean() < 0.7 and (agreed & redrawn).sum() > 0.7 * (agreed | redrawn).sum()


def test_the_plans_describe_the_weights_that_they_made():
    made = {r.name: (r.continues, r.input_size) for r in rgbd_sod.weight_records() if r.recipe.startswith("python")}
    assert made == {name: (plan.continues, plan.size) for name, plan in PLANS.items()}


@pytest.mark.parametrize("name", PLANS)
def test_a_recipe_ships_the_weights_that_it_trained(name, tmp_path, monkeypatch):
    load_shipped("sidecar_sam2" if name.startswith("sidecar_sam2") else "sidecar_mnv3")
    shutil.copytree(records.WEIGHTS_FOLDER, tmp_path / "weights")
    monkeypatch.setattr(records, "WEIGHTS_FOLDER", tmp_path / "weights")
    monkeypatch.setattr(records, "RECORDS_FILE", tmp_path / "weights/records.json")
    monkeypatch.setattr("ship.SCORED_SETS", ["DUTS-TR"])
    write_data_set(tmp_path / "DUTS-TR", 3, ("RGB", None, "GT"))
    write_data_set(tmp_path / "NLPR-train", 2, ("RGB", "depth", None))
    write_data_set(tmp_path / f"runs/nlpr_by_{PLANS[name].labels}", 2, (None, None, "0"))
    plan = replace(PLANS[name], size=32, training_sizes=(), steps=2, batch_size=2)
    stage = Stage(name, plan, Workspace(tmp_path, tmp_path / "runs"))
    stage.train()
    ship(stage)
    record, inputs = records.find_record(name), random_input(1, 64, 64)
    assert record.input_size == 32 and record.scores["DUTS-TR"] and record.path.stat().st_size < 8e6
    with torch.no_grad():
        trained = stage.model.cpu().eval()(*inputs)
        assert (rgbd_sod.create_model(name)(*inputs) - trained).abs().max() < 0.02 * trained.abs().max()
