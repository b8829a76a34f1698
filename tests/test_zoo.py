import copy
import json
import resource
import shutil
import signal

import pytest
import torch
from helpers import SMALL, same_weights, small_model

from rgbd_sod import create_model, save_model
from rgbd_sod.training.adapters import add_adapters, merge_adapters
from rgbd_sod.zoo.packed import pack, unpack
from rgbd_sod.zoo.updates import read_update, write_update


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


def test_packing_keeps_only_what_changed(tmp_path):
    base = small_model("rd3d_r50")
    trained = copy.deepcopy(base)
    add_adapters(trained.backbone[4], lambda *_: 4)
    for name, parameter in trained.named_parameters():
        if name.endswith("up.weight"):
            parameter.data.normal_(0, 0.01)
    merge_adapters(trained)
    pack(trained, base, tmp_path / "packed")
    assert (tmp_path / "packed").stat().st_size < 2e6
    state = unpack(base, tmp_path / "packed")
    torch.testing.assert_close(state, trained.state_dict(), atol=2e-4, rtol=1e-3, check_dtype=False)


@pytest.mark.parametrize("scale", [1e-9, 0.01, 100])
def test_an_update_keeps_nearly_all_of_each_change_in_four_bits(tmp_path, scale):
    changes = {
        "dense": torch.randn(70, 9, 3, 3) * (torch.arange(70) > 9).view(-1, 1, 1, 1),  # some blocks are all zero
        "low_rank": torch.randn(500, 3) @ torch.randn(3, 300),
    }
    earlier = {key: scale * torch.randn_like(change) for key, change in changes.items()}
    earlier |= {"same": torch.randn(300, 300), "running_var": torch.ones(9)}
    later = earlier | {key: earlier[key] + scale * change for key, change in changes.items()}
    later["running_var"] = torch.full([9], 1e6)
    write_update(later, earlier, tmp_path / "update")
    state = read_update(earlier, tmp_path / "update")
    assert (tmp_path / "update").stat().st_size < 6000
    assert all(torch.equal(state[key], later[key]) for key in ("same", "running_var"))
    assert all((state[key] - later[key]).norm() < 0.2 * scale * change.norm() for key, change in changes.items())
