import json
import resource
import shutil
import signal

import pytest
import timm
import torch
from helpers import SMALL, same_weights, small_model
from huggingface_hub import ModelCard
from torch import nn

from rgbd_sod import create_model, save_model, train


@pytest.mark.parametrize(
    "name, options, message",
    [
        ("rd3d", {}, "choose from fga_vgg16, rd3d_r50"),
        ("rd3d_r50.nope", {}, "no trained weights"),
        ("rd3d_r50", {"backbone": "resnet18"}, "no trained weights"),
        ("fga_vgg16", {"variant": "II"}, "no trained weights"),
        ("rd3d_r50", {"pretrained": "imagenet"}, "'backbone'"),
        ("rd3d_r50", {"pretrained": False, "colour": 1}, "attention, back_projection, backbone, encoder"),
        ("rd3d_r50", {"pretrained": False, "variant": "model-9"}, "model-4"),
        ("rd3d_r50", {"pretrained": False, "backbone": "resnet18.nope"}, "a1_in1k"),
        ("fga_vgg16", {"pretrained": False, "backbone": "resnet18", "factors": 0}, "whole number"),
        ("fga_vgg16", {"checkpoint": "a.pth"}, "rd3d_r50"),
        ("local-dir:x", {"factors": 3}, "its own options"),
    ],
)
def test_mistakes_say_what_is_valid(name, options, message):
    with pytest.raises(ValueError, match=message):
        create_model(name, **options)


def edit_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"format_version": 99}, "version 99"),
        ({"architecture": "os.system"}, "architecture"),
        ({"options": {"backbone": "hf-hub:someone/model"}}, "unknown backbone"),
        ({"options": {"backbone": "local-dir:../other"}}, "unknown backbone"),
        ({"options": {"checkpoint": "../other.pth"}}, "no option"),
        ({"options": SMALL["sidecar_mnv3"] | {"width": 32}}, "wrong shape"),
        ({"input_size": 10**6}, "input size"),
        ({"training_data": ["a"]}, "training_data"),
        ({"scores": {"a": {"mae": "low"}}}, "scores"),
        ({"options": [1]}, "options"),
    ],
)
def test_a_config_is_not_trusted(model, tmp_path, changes, message):
    edit_config(save_model(model, tmp_path), **changes)
    with pytest.raises(ValueError, match=message):
        create_model(f"local-dir:{tmp_path}")


def test_cut_off_weights_are_named(model, tmp_path):
    weights = save_model(model, tmp_path) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(OSError, match=r"model\.safetensors"):
        create_model(f"local-dir:{tmp_path}")


def test_a_full_disk_leaves_the_last_model(model, tmp_path):
    save_model(model, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError):
            save_model(small_model(width=32), tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_save_killed_between_its_files_still_opens(model, tmp_path):
    newer = small_model(width=32)
    shutil.copy(save_model(newer, tmp_path / "new") / "model.safetensors", save_model(model, tmp_path / "old"))
    assert same_weights(create_model(f"local-dir:{tmp_path / 'old'}"), newer)


def test_saving_never_replaces_someone_elses_files(model, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(FileExistsError, match="README"):
        save_model(model, tmp_path)
    assert (tmp_path / "README.md").read_text() == "mine"


def test_scores_stay_with_their_exact_weights(model, tmp_path):
    def card(model):
        return (save_model(model, tmp_path / "again") / "README.md").read_text()

    save_model(model.to(memory_format=torch.channels_last), tmp_path / "a", scores={"a|b": {"s_measure": 0.875}})
    loaded = create_model(f"local-dir:{tmp_path / 'a'}")
    assert "| a\\|b | 0.875 |" in card(loaded)
    assert "0.875" not in card(create_model(f"local-dir:{tmp_path / 'a'}", input_size=96))
    loaded.head.bias.data += 1
    assert "0.875" not in card(loaded)


def test_an_edited_card_is_kept(model, tmp_path):
    card = save_model(model, tmp_path) / "README.md"
    save_model(model, tmp_path, training_data="first")
    assert "first" in card.read_text()
    card.write_text(edited := card.read_text() + "My notes\n")
    save_model(model, tmp_path, training_data="second")
    assert card.read_text() == edited and "second" in (tmp_path / "README.generated.md").read_text()


def test_the_card_has_what_the_hub_indexes(model, tmp_path):
    data = ModelCard.load(save_model(model, tmp_path, scores={"a: 'b'\n---": {"s_measure": 0.5}}) / "README.md").data
    assert data.license and data.base_model == ["timm/mobilenetv3_small_050.lamb_in1k"]
    assert [(result.dataset_name, result.metric_value) for result in data.eval_results] == [("a: 'b' ---", 0.5)]


CHANGES = {
    "another activation": lambda model: model.edges.__setitem__(2, nn.SiLU()),
    "another layer": lambda model: model.edges.append(nn.Conv2d(16, 16, 1)),
    "a layer without weights": lambda model: model.edges.append(nn.Tanh()),
    "another setting": lambda model: setattr(model.edges[1], "eps", 0.5),
    "another option": lambda model: setattr(model, "depth_tint", False),
    "a hook": lambda model: model.edges.register_forward_hook(lambda _, __, output: 2 * output),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_model_that_would_not_load_as_it_is_is_refused(model, data, tmp_path, change):
    CHANGES[change](model)
    for action in (lambda: save_model(model, tmp_path / "out"), lambda: train(model, data, tmp_path / "out")):
        with pytest.raises(ValueError, match="register_model"):
            action()
    assert not (tmp_path / "out").exists()


def test_a_gigantic_backbone_is_refused_before_it_is_built(model, tmp_path, monkeypatch):
    edit_config(save_model(model, tmp_path), options={"backbone": "regnety_2560"})
    create = timm.create_model

    def only_without_memory(*arguments, **options):
        assert torch.empty(0).is_meta
        return create(*arguments, **options)

    monkeypatch.setattr(timm, "create_model", only_without_memory)
    with pytest.raises(ValueError, match="don't fit"):
        create_model(f"local-dir:{tmp_path}")


def test_a_damaged_cached_backbone_is_named(tmp_path, monkeypatch):
    (tmp_path / "model.safetensors").write_bytes(b"cut off")
    monkeypatch.setattr("timm.models._hub.hf_hub_download", lambda *_, **__: str(tmp_path / "model.safetensors"))
    with pytest.raises(OSError, match=r"timm/mobilenetv3_large_100.* is damaged"):
        create_model("sidecar_mnv3")
