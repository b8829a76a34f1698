"""Devices, and the processes that `torchrun` starts."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import torch
import torch.distributed as dist

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def choose_device(device: str | torch.device | None = None) -> torch.device:
    """Return the named device or else the best one here. Under `torchrun`, each process gets its own GPU."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    try:
        chosen = torch.device(device or accelerator or "cpu")
    except RuntimeError as error:
        raise ValueError(f"unknown device {device!r}; try cpu, cuda, cuda:1 or mps") from error
    if chosen.type == "cpu":
        return chosen
    count = torch.accelerator.device_count() if accelerator and chosen.type == accelerator.type else 0
    if (chosen.index or 0) >= count:
        raise ValueError(f"device {chosen} is not available on this machine")
    if chosen.type == "cuda" and chosen.index is None:
        # A launcher may also show each process only its own GPU.
        chosen = torch.device("cuda", torch.cuda.current_device() or int(os.environ.get("LOCAL_RANK", 0)) % count)
    return chosen


def rank_and_world() -> tuple[int, int]:
    return (dist.get_rank(), dist.get_world_size()) if dist.is_available() and dist.is_initialized() else (0, 1)


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    """Join the other processes if `torchrun` started this one and the caller has not joined them already."""
    joined = dist.is_available() and dist.is_initialized()
    joins = not joined and int(os.environ.get("WORLD_SIZE", 1)) > 1
    # NCCL gathers on the current GPU, which is GPU 0 in every process unless someone has set it.
    if joined and device.type != "cuda" and dist.get_backend() == "nccl":
        device = choose_device("cuda")
    with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
        if joins:
            dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        try:
            yield
        finally:
            if joins:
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


def together(action: Callable[[], object]) -> list:
    """Return what `action` gives in every process, and fail in all if it fails in one."""
    try:
        result = action()
    except (OSError, ValueError) as error:
        result = error  # shared, so that no process is left waiting
    return gather(result)
