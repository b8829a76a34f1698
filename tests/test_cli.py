import json
import shutil

import numpy as np
import pytest
from helpers import contents, python, scene, write_data_set
from PIL import Image

import rgbd_sod
from rgbd_sod.rendering import render


def test_help_imports_nothing_heavy():
    code = "import sys, rgbd_sod.cli as cli; cli.build_parser(); assert not {'torch', 'numpy'} & set(sys.modules)"
    python("-c", code)


def test_models(run):
    assert {entry["architecture"] for entry in json.loads(run("models", "--json")[1])} == set(
        rgbd_sod.list_models(True)
    )


@pytest.mark.parametrize("style, mode", [("soft", "L"), ("mask", "L"), ("cutout", "RGBA"), ("overlay", "RGB")])
def test_predict_one_pair(run, saved, data, tmp_path, style, mode):
    files = data / "RGB/0.png", data / "depth/0.png"
    assert run("predict", *files, "-m", saved, "-o", tmp_path / "out.png", "--style", style, "--precision=fp32")[0] == 0
    picture = Image.open(tmp_path / "out.png")
    assert (picture.mode, picture.size) == (mode, (80, 60))
    expected = render(scene()[0], rgbd_sod.predict(rgbd_sod.create_model(saved), *files), style)
    assert np.abs(np.asarray(picture, float) - np.asarray(expected)).mean() < 0.5 < np.asarray(expected).std()


def test_bad_files_cost_only_themselves(run, saved, data, tmp_path):
    (data / "RGB/1.png").write_bytes(b"")
    (data / "depth/2.png").unlink()
    shutil.copy(data / "RGB/3.png", data / "RGB/3.bmp")
    status, out, err = run("predict", data, "-m", saved, "-o", tmp_path / "out", "--json")
    assert status == 1 and len(json.loads(out)["problems"]) == 3
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["0.png", "4.png"]
    assert all(name in err for name in ("1.png", "2.png", "3.bmp"))


def test_inputs_are_never_overwritten(run, saved, data, tmp_path):
    before = contents(data)
    (tmp_path / "link").symlink_to(data / "depth")
    for *inputs, output in [
        (data / "RGB/0.png", data / "RGB/0.png"),
        (data / "RGB/0.png", data / "depth/0.png", data / "depth"),
        (data / "RGB", data / "RGB"),
        (data, data / "GT"),
        (data, tmp_path / "link"),
    ]:
        status, _, err = run("predict", *inputs, "-m", saved, "-o", output)
        assert status == 1 and "is an input" in err
    assert run("predict", data / "RGB", data / "depth", "-m", saved, "-o", data / "GT")[0] == 1
    assert contents(data) == before
    assert [run("predict", data, "-m", saved, "-o", tmp_path / "out")[0] for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(
    "arguments", [["nowhere"], ["-m", "nothing"], ["--device", "abacus"], ["--names", "absent.txt"]]
)
def test_an_error_is_one_line(run, saved, data, arguments):
    status, out, err = run("evaluate", "-m", saved, data, *arguments)
    assert status == 1 and not out and err.count("\n") == 1 and arguments[-1] in err


def test_from_camera_files_to_a_tuned_model_and_a_table(run, saved, data, tmp_path):
    camera, tuned = write_data_set(tmp_path / "camera", 3, ("color", "depth", None)), tmp_path / "tuned"
    assert run("train", camera, "-m", saved, "--teacher", saved, "-o", tuned, "--epochs=1", "--batch-size=2")[0] == 0
    assert run("predict", data, "-m", tuned, "-o", tmp_path / "maps")[0] == 0
    by_model = json.loads(run("evaluate", data, "-m", tuned, "--json", "--per-image")[1])
    by_maps = json.loads(run("evaluate", data, "--maps", tmp_path / "maps", "--json")[1])
    assert len(by_model["images"]) == 5 and by_maps["mae"] == pytest.approx(by_model["mae"], abs=0.02)
    status, table, _ = run(
        "compare", f"Ours={tuned}", tmp_path / "maps", "--data", data, "-o", tmp_path / "out", "--curves"
    )
    assert status == 0 and "| Ours |" in table and "camera (3 images, model-labelled)" in table
    assert (tmp_path / "out/curves.png").exists()


def test_export(run, saved, data, tmp_path):
    assert run("export", saved, tmp_path / "model.onnx")[0] == 0
    exported, eager = (
        json.loads(run("evaluate", data, "-m", m, "--json")[1]) for m in (tmp_path / "model.onnx", saved)
    )
    assert exported["s_measure"] == pytest.approx(eager["s_measure"], abs=1e-3)


def test_a_nan_is_an_error_and_not_a_black_mask(run, model, data, tmp_path):
    model.head.bias.data.fill_(float("nan"))
    status, _, err = run("predict", data, "-m", rgbd_sod.save_model(model, tmp_path / "nan"), "-o", tmp_path / "out")
    assert status == 1 and "NaN" in err and not (tmp_path / "out").exists()


def test_a_depth_map_alone_is_not_taken_for_a_photo(run, saved, data, tmp_path):
    shutil.copy(data / "depth/0.png", tmp_path / "depth.png")
    for given in (tmp_path / "depth.png", data / "depth"):
        status, _, err = run("predict", given, "-m", saved, "-o", tmp_path / "out")
        assert status == 1 and "depth map" in err and not (tmp_path / "out").exists()


def test_an_output_folder_among_the_photos_is_no_input(run, saved, data):
    for _ in range(2):
        status, out, _ = run("predict", data, "-m", saved, "-o", data / "results", "--json")
        assert status == 0 and len(json.loads(out)["written"]) == len(json.loads(out)["unused"]) == 5


@pytest.mark.parametrize(
    "setting, problem",
    [
        ("--set=recipe=robust", "--recipe"),
        ("--set=sizes=big", "size"),
        ("--option=name=a", "-m"),
        ("--set=loss=[1]", "bce"),
    ],
)
def test_a_bad_setting_is_one_line(run, saved, data, tmp_path, setting, problem):
    status, _, err = run("train", data, "-m", saved, "-o", tmp_path / "run", setting)
    assert status == 1 and err.count("\n") == 1 and problem in err


@pytest.mark.parametrize("sizes, last", [("48", 48), ("32,40", 40), ("(32, 40)", 40), ("[32,40]", 40)])
def test_sizes_as_people_type_them(run, data, tmp_path, sizes, last):
    untrained = ["-m", "sidecar_mnv3", "--option=pretrained=false", "--option=backbone=mobilenetv3_small_050"]
    assert run("train", data, *untrained, "-o", tmp_path / "run", f"--set=sizes={sizes}", "--set=steps=2")[0] == 0
    assert json.loads((tmp_path / "run/log.jsonl").read_text())["size"] == last


def test_a_console_that_cannot_show_a_label_loses_nothing(data, tmp_path):
    arguments = "compare", f"\u6a21\u578b={data / 'GT'}", "--data", data, "-o", tmp_path / "out"
    assert "\\u6a21" in python("-m", "rgbd_sod", *arguments, env={"PYTHONIOENCODING": "cp1252"})
    assert "\u6a21\u578b" in (tmp_path / "out/table.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "folder, count",
    [
        ("flat_bare_words", 1),
        ("flat_prefixes", 2),
        ("folders_prefixes", 2),
        ("longer_ending", 1),
        ("camel_case", 1),
        ("timestamps", 2),
    ],
)
def test_the_shared_captures(run, shared, saved, tmp_path, folder, count):
    status, out, _ = run("predict", shared / "inputs/captures" / folder, "-m", saved, "-o", tmp_path, "--json")
    assert status == 0 and json.loads(out)["used_depth"] and len(contents(tmp_path)) == count
