import os
import signal
from pathlib import Path

import pytest
import torch
from helpers import small_model, write_data_set
from hypothesis import settings

import rgbd_sod
from rgbd_sod.cli import main
from rgbd_sod.zoo.registry import ARCHITECTURES

if "PYTEST_XDIST_WORKER" in os.environ:  # processes that share cores crawl if each starts a thread for every core
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def shared():
    if "RGBD_SOD_SHARED" not in os.environ:
        pytest.skip("set RGBD_SOD_SHARED to the folder that holds data/ and inputs/")
    return Path(os.environ["RGBD_SOD_SHARED"])


@pytest.fixture
def data(tmp_path):
    return write_data_set(tmp_path / "data", 5)


@pytest.fixture
def model():
    return small_model()


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """The name of a small saved model."""
    return f"local-dir:{rgbd_sod.save_model(small_model(), tmp_path_factory.mktemp('saved'))}"


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """The same model as an ONNX file."""
    return rgbd_sod.export_onnx(small_model(), tmp_path_factory.mktemp("exported") / "model.onnx")


@pytest.fixture(autouse=True)
def registry():
    """Forget the architectures that a test registers."""
    before = set(ARCHITECTURES)
    yield
    for name in set(ARCHITECTURES) - before:
        del ARCHITECTURES[name]


@pytest.fixture
def run(capsys):
    """Run the command, and return its status, output and errors."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run
