import runpy
import sys

import cv2
import numpy as np
import pytest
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


def test_the_plain_loop(example, saved, data, tmp_path):
    example("finetune.py", data, tmp_path / "out", saved)
    assert not same_weights(rgbd_sod.create_model(f"local-dir:{tmp_path / 'out'}"), rgbd_sod.create_model(saved))


@pytest.mark.filterwarnings("ignore")
def test_lightning(example, saved, data, tmp_path):
    example("finetune_lightning.py", data, data, tmp_path / "out", saved)
    assert not same_weights(rgbd_sod.create_model(f"local-dir:{tmp_path / 'out'}"), rgbd_sod.create_model(saved))


def test_the_camera_loop(example, saved, data, tmp_path):
    video = cv2.VideoWriter(str(tmp_path / "colour.avi"), cv2.VideoWriter.fourcc(*"FFV1"), 30, (80, 60))
    for index in range(5):
        video.write(scene(index)[0][..., ::-1].copy())
    video.release()
    example("camera.py", tmp_path / "colour.avi", data / "depth", tmp_path / "out", saved)
    predictor = rgbd_sod.Predictor(rgbd_sod.create_model(saved))
    for index in range(5):
        written = np.asarray(Image.open(tmp_path / f"out/{index:06}.png"))
        assert np.abs(written - 255 * predictor(*scene(index)[:2])).max() < 1


def test_the_robustness_table(example, saved, data, capsys):
    example("benchmarks/robustness.py", data, saved)
    real, _, inverted, *_ = map(float, capsys.readouterr().out.splitlines()[2].split("|")[3:-1])
    expected = rgbd_sod.evaluate(rgbd_sod.create_model(saved), find_samples(data)).s_measure
    assert real == pytest.approx(expected, abs=1e-3) and inverted == pytest.approx(real, abs=2e-3)
