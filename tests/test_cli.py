import json
import shutil

import numpy as np
import pytest
from helpers import python, write_data_set
from PIL import Image

import rgbd_sod
from rgbd_sod.cli import main


@pytest.fixture
def run(capsys):
    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_help_imports_nothing_heavy():
    code = "import sys, rgbd_sod.cli as cli; cli.build_parser(); assert not {'torch', 'numpy'} & set(sys.modules)"
    python("-c", code)


def test_models(run):
    assert {entry["architecture"] for entry in json.loads(run("models", "--json")[1])} == set(rgbd_sod.list_models())


@pytest.mark.parametrize("style, mode", [("soft", "L"), ("mask", "L"), ("cutout", "RGBA"), ("overlay", "RGB")])
def test_predict_one_pair(run, saved, data, tmp_path, style, mode):
    files = data / "RGB/0.png", data / "depth/0.png"
    assert run("predict", *files, "-m", saved, "-o", tmp_path / "out.png", "--style", style)[0] == 0
    picture = Image.open(tmp_path / "out.png")
    assert (picture.mode, picture.size) == (mode, (80, 60))
    if style in ("soft", "cutout"):
        expected = rgbd_sod.predict(rgbd_sod.create_model(saved), *files)
        assert np.abs(np.asarray(picture.split()[-1]) / 255 - expected).mean() < 0.02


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
    assert len(contents(tmp_path / "out")) == 7


def test_export(run, saved, data, tmp_path):
    assert run("export", saved, tmp_path / "model.onnx")[0] == 0
    exported, eager = (
        json.loads(run("evaluate", data, "-m", m, "--json")[1]) for m in (tmp_path / "model.onnx", saved)
    )
    assert exported["s_measure"] == pytest.approx(eager["s_measure"], abs=1e-3)
