"""No run loses its steps, and none is mistaken for another."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch
from helpers import contents, own_model, same_weights, write_data_set

import rgbd_sod
from rgbd_sod._utils.tensor_files import read_tensors

QUICK = {"steps": 6, "batch_size": 2, "progress": False, "device": "cpu"}


@pytest.fixture
def train(data, tmp_path):
    def train(folder="run", data=data, **changes):
        torch.manual_seed(0)
        return rgbd_sod.train(own_model(), data, tmp_path / folder, **QUICK | changes)

    return train


def steps_done(folder):
    return read_tensors(folder / "training_state.safetensors", header_only=True)[1]["step"]


def test_another_runs_folder_is_refused(train, data, tmp_path):
    train()
    files = contents(tmp_path)
    for changes, reason in [
        ({"lr": 1.0}, "lr was"),
        ({"steps": 2}, "more than"),
        ({"names": ["0", "1"]}, "data was"),
        ({"loss": lambda outputs, mask: outputs[0].mean()}, "own_loss was"),
        ({"transform": lambda *planes: planes}, "transform was"),
        ({"folder": data}, "not empty"),
    ]:
        with pytest.raises(FileExistsError, match=reason):
            train(**changes)
    assert contents(tmp_path) == files


@pytest.mark.parametrize("changed", ["GT/1.png", "depth/3.png", "RGB/1.png"])
@pytest.mark.parametrize("kind", ["folder", "dataset", "items"])
def test_any_changed_file_is_noticed(train, data, changed, kind):
    def given():
        dataset = rgbd_sod.SaliencyDataset(data, 32, augment=True)
        return {"folder": data, "dataset": dataset, "items": torch.utils.data.Subset(dataset, range(5))}[kind]

    train(data=given())
    train(data=given())
    shutil.copy((data / changed).with_stem("0"), data / changed)
    with pytest.raises(FileExistsError, match="data was different"):
        train(data=given())


def test_a_finished_run_is_left_alone_or_continued(train, run, saved, data, tmp_path):
    command = "train", data, "-m", saved, "-o", tmp_path / "run", "--batch-size=5", "--device=cpu"
    assert "saved" in run(*command, "--epochs=1")[1]
    (tmp_path / "run/README.md").write_text("My notes")
    files = contents(tmp_path / "run")
    status, out, err = run(*command, "--epochs=1")
    assert status == 0 and "saved" not in out and "already finished" in err and contents(tmp_path / "run") == files
    assert "saved" in run(*command, "--epochs=3")[1] and steps_done(tmp_path / "run") == 3
    assert (tmp_path / "run/README.md").read_text() == "My notes"


def test_a_trained_model_continues_its_own_run(train, data, tmp_path):
    model = rgbd_sod.train(train(), data, tmp_path / "run", **QUICK | {"steps": 8})
    assert steps_done(tmp_path / "run") == 8 and model.origin.training_data == "data (5 images)"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("moment, kept", [("forward", 3), ("update", 4)])
def test_a_signal_loses_no_step(train, tmp_path, monkeypatch, number, moment, kept):
    owner, name = (torch.Tensor, "backward") if moment == "forward" else (torch.amp.GradScaler, "update")
    original, calls = getattr(owner, name), []

    def signalled(*arguments):
        calls.append(1)
        if len(calls) == 4:
            signal.raise_signal(number)
        return original(*arguments)

    monkeypatch.setattr(owner, name, signalled)
    with pytest.raises((KeyboardInterrupt, SystemExit)):
        train()
    assert steps_done(tmp_path / "run") == kept
    assert same_weights(train(), train("unbroken"))


def test_a_corrupt_image_loses_no_step_and_may_be_mended(train, tmp_path):
    data = write_data_set(tmp_path / "many", 12)
    unbroken, whole = train("unbroken", data), (data / "RGB/1.png").read_bytes()
    (data / "RGB/1.png").write_bytes(whole[:50])
    with pytest.raises(OSError, match=r"1\.png"):
        train(data=data)
    assert steps_done(tmp_path / "run") > 0
    (data / "RGB/1.png").write_bytes(whole)
    assert same_weights(train(data=data), unbroken)


def test_two_runs_never_share_a_folder(train, tmp_path):
    def loss(outputs, mask):
        for rival in (train, lambda: rgbd_sod.save_model(own_model(), tmp_path / "run")):
            with pytest.raises(FileExistsError, match="in use"):
                rival()
        return rgbd_sod.bce_loss(outputs, mask)

    train(loss=loss, steps=1)
    assert steps_done(tmp_path / "run") == 1


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_folder_names_need_not_be_unicode(train, tmp_path):
    name = os.fsdecode(b"caf\xe9")
    model = train(f"{name}_run", write_data_set(tmp_path / name, 2))
    assert same_weights(rgbd_sod.create_model(f"local-dir:{tmp_path / name}_run"), model)


def test_a_killed_run_resumes_to_the_same_weights(saved, data, tmp_path):
    run, moments, settings = tmp_path / "run", random.Random(0), {"steps": 40, "batch_size": 2}
    command = [sys.executable, "-m", "rgbd_sod", "train", data, "-o", run, "-m", saved, "--recipe", "robust"]
    command += ["--device=cpu", "--save-every=0", *(f"--set={key}={value}" for key, value in settings.items())]
    reached = 0
    for _ in range(2):
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            while not (run / "log.jsonl").exists() or steps_done(run) < reached + 2:
                assert process.poll() is None
                time.sleep(0.01)
            time.sleep(moments.uniform(0, 0.1))
            process.kill()
        reached = steps_done(run)
        assert process.returncode == -signal.SIGKILL and reached < 40
    (run / ".partial.training_state.safetensors").write_bytes(b"as a kill during a save leaves it")
    resumed, unbroken = (
        rgbd_sod.train(rgbd_sod.create_model(saved), data, folder, "robust", device="cpu", **settings)
        for folder in (run, tmp_path / "unbroken")
    )
    assert same_weights(resumed, unbroken) and not list(run.glob(".*"))
    assert [json.loads(line)["step"] for line in (run / "log.jsonl").read_text().splitlines()] == [20, 40]


def test_workers_see_the_same_batches(train):
    def noisy(rgb, depth, mask):
        return rgb * random.random(), depth, mask

    assert same_weights(train("with", workers=1, transform=noisy), train("without", transform=noisy))
