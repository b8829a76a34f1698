"""Run by test_distributed.py in each of two processes."""

import signal
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from helpers import random_input, same_weights, small_model
from torch.nn.parallel import DistributedDataParallel

import rgbd_sod
from rgbd_sod._utils.processes import gather
from rgbd_sod.training.trainer import Trainer

data, folder = map(Path, sys.argv[1:])
dist.init_process_group("gloo")
signal.signal(signal.SIGINT, signal.default_int_handler)


def assert_ranks_agree(model):
    first, second = gather([parameter.double().sum().item() for parameter in model.parameters()])
    assert first == second


for name in rgbd_sod.list_models():
    model = small_model(name).train()
    network, optimizer = DistributedDataParallel(model), torch.optim.SGD(model.parameters(), lr=1e-5)
    torch.manual_seed(dist.get_rank())
    for side_outputs in (False, False, True):
        rgb, depth = random_input()
        optimizer.zero_grad()
        rgbd_sod.bce_loss(network(rgb, depth, side_outputs=side_outputs), depth).backward()
        optimizer.step()
    assert_ranks_agree(model)

alone, together = (rgbd_sod.evaluate(small_model(), data, distributed=shared) for shared in (False, True))
assert together.count == 5 and together.as_dict() == pytest.approx(alone.as_dict(), abs=1e-9)
assert together.images == alone.images


def train(name):
    settings = {"steps": 24, "batch_size": 4, "accumulation": 2, "lr": 3e-3, "frozen_norms": "none"}
    return rgbd_sod.train(small_model(), data, folder / name, device="cpu", save_every=0, progress=False, **settings)


def fail_late(trainer, rate_factor, update=Trainer.update):
    update(trainer, rate_factor)
    if 0.3 < rate_factor < 0.4:
        signal.raise_signal(signal.SIGINT)


unbroken = train("unbroken")
assert_ranks_agree(unbroken)
with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
    patch.setattr(Trainer, "update", fail_late)
    train("broken")
dist.barrier()
assert same_weights(train("broken"), unbroken)
dist.destroy_process_group()
