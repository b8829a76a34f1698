import runpy
import sys

import cv2
import numpy as np
import pytest
import torch
from helpers import EXAMPLES, same_weights, scene
from PIL import Image

import rgbd_sod
from rgbd_sod.data.folders import find_samples


@pytest.fixture
def example(monkeypatch):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")

    return run


def assert_tuned_with_frozen_norms(folder, saved):
    tuned, before = rgbd_sod.create_model(f"local-dir:{folder}"), rgbd_sod.create_model(saved)
    assert not same_weights(tuned, before) and all(map(torch.equal, tuned.buffers(), before.buffers()))


def test_the_plain_loop(example, saved, data, tmp_path):
    example("finetune.py", data, tmp_path / "out", saved)
    assert_tuned_with_frozen_norms(tmp_path / "out", saved)


@pytest.mark.filterwarnings("ignore")
def test_lightning(example, saved, data, tmp_path):
    example("finetune_lightning.py", data, data, tmp_path / "out", saved)
    assert_tuned_with_frozen_norms(tmp_path / "out", saved)


def test_the_camera_loop(example, saved, data, tmp_path, capsys):
    video = cv2.VideoWriter(str(tmp_path / "colour.avi"), cv2.VideoWriter.fourcc(*"FFV1"), 30, (80, 60))
    for index in range(5):
        video.write(scene(index)[0][..., ::-1].copy())
    video.release()
    example("camera.py", tmp_path / "colour.avi", data / "depth", tmp_path / "out", saved)
    predictor = rgbd_sod.Predictor(rgbd_sod.create_model(saved))
    for index in range(5):
        written = np.asarray(Image.open(tmp_path / f"out/{index:06}.png"))
        assert np.abs(written - 255 * predictor(*scene(index)[:2])).max() < 1
    largest = rgbd_sod.find_objects(predictor(*scene(4)[:2]), scene(4)[1], depth_unit=0.001)[0]
    assert f"frame 4: object at {largest.box}, {largest.distance:.2f} m" in capsys.readouterr().out


def test_a_new_network_reaches_a_latex_table(example, saved, data, tmp_path, capsys):
    example("own_network.py", data, data, tmp_path / "out", saved)
    ours = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("Ours & "))
    assert ours in (tmp_path / "out/table/table.tex").read_text() and r"\textbf{0.9" in ours


def test_the_robustness_table(example, saved, data, capsys):
    example("benchmarks/robustness.py", data, saved, "--crowds", data)
    real, _, inverted = (float(line.split("|")[2]) for line in capsys.readouterr().out.splitlines()[2:5])
    expected = rgbd_sod.evaluate(rgbd_sod.create_model(saved), find_samples(data)).s_measure
    assert real == pytest.approx(expected, abs=1e-3) and inverted == pytest.approx(real, abs=2e-3)
