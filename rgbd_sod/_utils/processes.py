"""Devices, and the processes that `torchrun` starts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist


def choose_device(device: str | torch.device | None = None) -> torch.device:
    """Return the named device or else the best one here. Under `torchrun`, each process gets its own GPU."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    try:
        chosen = torch.device(device or accelerator or "cpu")
    except RuntimeError as error:
        raise ValueError(f"unknown device {device!r}; try cpu, cuda, cuda:1 or mps") from error
    if chosen.type == "cpu":
        return chosen
    if chosen.type == "cuda" and chosen.index is None:
        chosen = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    if not accelerator or chosen.type != accelerator.type or (chosen.index or 0) >= torch.accelerator.device_count():
        raise ValueError(f"device {chosen} is not available on this machine")
    return chosen


def rank_and_world() -> tuple[int, int]:
    return (dist.get_rank(), dist.get_world_size()) if dist.is_available() and dist.is_initialized() else (0, 1)


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    """Join the other processes if `torchrun` started this one and the caller has not joined them already."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or dist.is_initialized():
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield
    finally:
        dist.destroy_process_group()


def gather(value: object) -> list:
    """Return every process's value, raising in all of them if any one passes an exception."""
    values = [value] * rank_and_world()[1]
    if len(values) > 1:
        dist.all_gather_object(values, value)
    for item in values:
        if isinstance(item, Exception):
            raise item
    return values
