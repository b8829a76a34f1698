"""Safetensors files with a versioned JSON header: the container of every format that this package saves."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from .atomic import write_bytes

LONGEST_HEADER = 100_000_000  # the format's own limit

# Python does the reading and writing: safetensors can't open a path that isn't UTF-8, and when it is killed
# while writing it leaves a temporary file of a new name each time.


def write_tensors(path: Path, tensors: Mapping[str, Tensor], header: dict[str, Any]) -> None:
    plain = {key: value.detach().cpu().clone(memory_format=torch.contiguous_format) for key, value in tensors.items()}
    write_bytes(path, save(plain, metadata={"rgbd_sod": json.dumps(header)}))


def read_tensors(path: Path, *, header_only: bool = False) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with path.open("rb") as file:
            length = min(int.from_bytes(file.read(8), "little"), LONGEST_HEADER)
            header = dict(json.loads(json.loads(file.read(length)).get("__metadata__", {}).get("rgbd_sod", "{}")))
        return {} if header_only else load(path.read_bytes()), header
    except (SafetensorError, ValueError, AttributeError, TypeError, RecursionError) as error:
        raise OSError(f"{path}: not a whole safetensors file ({error})") from error


def checksum(tensors: Mapping[str, Tensor], start: int = 0) -> str:
    for _, value in sorted(tensors.items()):
        start = zlib.crc32(value.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data, start)
    return f"{start:08x}"


def check_version(header: object, supported: int, path: Path) -> None:
    version = header.get("format_version") if isinstance(header, dict) else None
    if type(version) is not int or version < 1:
        raise ValueError(f"{path}: it has no format_version, so rgbd_sod did not save it")
    if version > supported:
        raise ValueError(
            f"{path}: format version {version} is newer than this release reads ({supported}). Upgrade rgbd_sod"
        )
