import copy
import json

import numpy as np
import pytest
import torch
from helpers import own_model, random_input, same_weights, scene, small_model, write_data_set
from PIL import Image

import rgbd_sod
from rgbd_sod.training.adapters import add_adapters, merge_adapters
from rgbd_sod.training.recipes import RECIPES, get_recipe
from rgbd_sod.training.trainer import Trainer

QUICK = {"steps": 3, "batch_size": 2, "progress": False, "device": "cpu"}


def read_log(folder):
    return [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("name", ["fga_vgg16", "rd3d_r50", "sidecar_dinov2s", "sidecar_mnv3"])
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


def test_merging_adapters_changes_nothing_and_leaves_no_trace():
    model, inputs = small_model("rd3d_r50"), random_input()
    keys = list(model.state_dict())
    add_adapters(model, lambda *_: 4)
    for name, parameter in model.named_parameters():
        if name.endswith("up.weight"):
            parameter.data.normal_(0, 0.01)
    expected = model(*inputs)
    merge_adapters(model)
    torch.testing.assert_close(model(*inputs), expected, atol=2e-3, rtol=1e-4)
    assert list(model.state_dict()) == keys and all(parameter.requires_grad for parameter in model.parameters())


def test_a_low_rank_run_changes_its_backbone_at_that_rank(model, data, tmp_path):
    before, run = copy.deepcopy(model), tmp_path / "run"
    rgbd_sod.train(model, data, run, "robust", names=["2", "3", "4"], rank=2, frozen_stages=1, **QUICK)
    assert same_weights(rgbd_sod.create_model(f"local-dir:{run}"), model)
    assert same_weights(model.backbone[0], before.backbone[0])
    change = model.backbone[4][-1][0].conv.weight - before.backbone[4][-1][0].conv.weight
    assert torch.linalg.matrix_rank(change.flatten(1), rtol=1e-2) in (1, 2)
    card = (run / "README.md").read_text()
    assert "data (3 images)" in card and str(tmp_path) not in card


def test_accumulation_gives_the_whole_batchs_gradient(model):
    batch, gradients = (*random_input(4), torch.rand(4, 1, 32, 32)), []
    for parts in (1, 2):
        recipe = get_recipe(batch_size=4, accumulation=parts, frozen_norms="all", lr=0, backbone_lr=0)
        trainer = Trainer(copy.deepcopy(model), recipe, torch.device("cpu"))
        trainer.backward(batch)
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


def test_each_stage_of_the_sam_model_learns(data, tmp_path):
    model = small_model("sidecar_sam2")
    rgbd_sod.train(model, data, tmp_path / "run", frozen_stages=1, **QUICK | {"steps": 1})
    before = small_model("sidecar_sam2")
    for part in ("sidecar.backbone", "sidecar.head", "sam.encoder", "sam.prompt", "sam.decoder", "edges"):
        assert not same_weights(model.get_submodule(part), before.get_submodule(part))
    assert same_weights(model.sam.encoder.blocks[0], before.sam.encoder.blocks[0])


def test_trained_norms_keep_their_statistics_and_new_ones_learn_them(saved, data, tmp_path):
    trained, new = rgbd_sod.create_model(saved), own_model()
    before = copy.deepcopy(trained)
    for name, model in ("trained", trained), ("new", new):
        rgbd_sod.train(model, data, tmp_path / name, **QUICK)
    assert all(map(torch.equal, trained.buffers(), before.buffers())) and new.body[1].running_mean.any()
    assert 0 < (trained.head.weight - before.head.weight).abs().max() < 1e-5


@pytest.mark.parametrize("helps", [True, False])
def test_validation_keeps_the_best_weights_and_shows_each_score(data, tmp_path, capsys, helps):
    model = own_model()
    rgbd_sod.train(model, data, tmp_path / "first", lr=0.03, **QUICK | {"steps": 3 if helps else 30})
    start = rgbd_sod.evaluate(model, data, names=["0", "1"]).s_measure

    def loss(outputs, mask):
        return rgbd_sod.bce_loss(outputs, mask if helps else 1 - mask)

    options = QUICK | {"steps": 8, "progress": True, "lr": 0.05, "loss": loss}
    rgbd_sod.train(model, data, tmp_path / "run", validation_names=["0", "1"], **options)
    scores, shown = {entry["step"]: entry["s_measure"] for entry in read_log(tmp_path / "run")}, capsys.readouterr().err
    assert list(scores) == [0, 2, 4, 6, 8] and scores[0] == pytest.approx(start, abs=1e-4)
    assert all(f"step {step}: validation S-measure" in shown for step in scores)
    kept = rgbd_sod.evaluate(rgbd_sod.create_model(f"local-dir:{tmp_path / 'run'}"), data, names=["0", "1"]).s_measure
    assert kept == pytest.approx(max(scores.values()), abs=1e-4) and (
        kept > start + 1e-4 if helps else scores[8] < kept
    )


def test_own_data_transform_and_loss(tmp_path):
    items = [(*(x[0] for x in random_input(1, 32, 48)), torch.zeros(1, 32, 48)) for _ in range(4)]
    dataset, masks = torch.utils.data.TensorDataset(*map(torch.stack, zip(*items, strict=True))), []

    def loss(outputs, mask):
        masks.append(mask)
        return (outputs[0] - 3 * mask).square().mean()

    options = {"loss": loss, "transform": lambda rgb, depth, mask: (rgb, depth, 1 - mask), "lr": 0.05, "steps": 30}
    model = rgbd_sod.train(own_model(), dataset, tmp_path / "run", **QUICK | options)
    assert len(masks) == 30 and all(mask.shape == (2, 1, 32, 48) and mask.all() for mask in masks)
    assert model(*random_input())[0].mean().item() == pytest.approx(3, abs=0.5)
    rgbd_sod.train(model, items, tmp_path / "validated", validation=dataset, **QUICK)
    assert "s_measure" in read_log(tmp_path / "validated")[0]


def test_divergence_stops_the_run_and_spares_the_model(model, data, tmp_path):
    before = copy.deepcopy(model)
    with pytest.raises(FloatingPointError, match="last good state"):
        rgbd_sod.train(model, data, tmp_path / "run", lr=1e30, **QUICK)
    assert same_weights(model, before)
