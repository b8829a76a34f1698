"""GPUs: with stand-ins everywhere, and for real where there is one."""

import os
from contextlib import contextmanager

import numpy as np
import pytest
import torch
import torch.distributed as dist
from helpers import SMALL, random_input, same_weights, scene, small_model

import rgbd_sod
from rgbd_sod._utils.processes import choose_device, process_group
from rgbd_sod.inference.torch_engine import native_precision

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture
def four_gpus(monkeypatch):
    """Returns the stack of current devices."""
    current = [0]

    @contextmanager
    def using(device):
        current.append(device.index)
        yield
        current.pop()

    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: current[-1])
    monkeypatch.setattr(torch.cuda, "device", using)
    return current


def test_cuda_means_the_current_gpu_or_the_ranks_own(four_gpus, monkeypatch):
    four_gpus.append(2)
    assert choose_device("cuda").index == choose_device().index == 2
    four_gpus.pop()
    monkeypatch.setenv("LOCAL_RANK", "3")
    assert choose_device("cuda").index == 3 and choose_device("cuda:1").index == 1


@pytest.mark.parametrize("device, expected", [("cuda:2", 2), ("cpu", 3)])
def test_under_the_callers_nccl_each_rank_gathers_on_its_own_gpu(four_gpus, monkeypatch, device, expected):
    monkeypatch.setenv("LOCAL_RANK", "3")
    monkeypatch.setattr(dist, "is_initialized", lambda: True)
    monkeypatch.setattr(dist, "get_backend", lambda: "nccl")
    with process_group(torch.device(device)):
        assert four_gpus[-1] == expected


@pytest.mark.parametrize("capability, precision", [((7, 5), "fp32"), ((8, 6), "bf16")])
def test_fp16_is_never_the_default(monkeypatch, capability, precision):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert native_precision(torch.device("cuda")) == precision


@needs_cuda
@pytest.mark.parametrize("name", SMALL)
def test_prediction_on_cuda(name):
    model, pair = small_model(name), scene()[:2]
    expected = rgbd_sod.predict(model, *pair)
    assert np.abs(rgbd_sod.predict(model.cuda(), *pair) - expected).mean() < 0.01
    for precision, tolerance in ("fp32", 0.01), ("fp16", 0.02), ("auto", 0.08):
        maps = list(rgbd_sod.Predictor(model, precision=precision).stream([pair] * 3))
        assert np.abs(maps - expected).mean() < tolerance


@needs_cuda
@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_training_on_cuda(name, precision, data, tmp_path):
    model, settings = small_model(name), {"batch_size": 4, "precision": precision, "device": "cuda", "progress": False}
    for steps in (10, 20):  # fp16 skips its first steps, while it finds its loss scale
        rgbd_sod.train(model, data, tmp_path / "run", "robust", steps=steps, **settings)
    assert not same_weights(model, small_model(name))
    assert same_weights(rgbd_sod.create_model(f"local-dir:{tmp_path / 'run'}"), model)


@needs_cuda
@pytest.mark.parametrize("name", SMALL)
def test_a_forward_pass_does_not_wait_for_the_gpu(name):
    model, inputs = small_model(name).cuda(), [x.cuda() for x in random_input()]
    for _ in range(2):
        model(*inputs)
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert model(*inputs).is_cuda
    finally:
        torch.cuda.set_sync_debug_mode("default")


@needs_cuda
def test_validation_under_nccl(model, data, tmp_path):
    dist.init_process_group("nccl", init_method=f"file://{os.fspath(tmp_path)}/store", rank=0, world_size=1)
    try:
        scores = rgbd_sod.evaluate(model, data, device="cuda", distributed=True)
    finally:
        dist.destroy_process_group()
    assert scores.mae == pytest.approx(rgbd_sod.evaluate(model, data).mae, abs=0.01)
