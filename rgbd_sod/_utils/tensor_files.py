"""Safetensors files with a versioned JSON header: the container of every format that this package saves."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from .atomic import replacing


def write_tensors(path: Path, tensors: Mapping[str, Tensor], header: dict[str, Any]) -> None:
    plain = {key: value.detach().cpu().clone(memory_format=torch.contiguous_format) for key, value in tensors.items()}
    with replacing(path) as partial:
        try:
            save_file(plain, partial, metadata={"rgbd_sod": json.dumps(header)})
        except SafetensorError as error:
            raise OSError(f"{path}: could not be written ({error})") from error


def read_tensors(path: Path, *, header_only: bool = False) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, framework="pt") as file:
            header = json.loads((file.metadata() or {}).get("rgbd_sod", "{}"))
            return {key: file.get_tensor(key) for key in ([] if header_only else file.keys())}, header
    except (SafetensorError, ValueError) as error:
        raise OSError(f"{path}: not a whole safetensors file ({error})") from error


def check_version(header: object, supported: int, path: Path) -> None:
    version = header.get("format_version") if isinstance(header, dict) else None
    if type(version) is not int or version < 1:
        raise ValueError(f"{path}: it has no format_version, so rgbd_sod did not save it")
    if version > supported:
        raise ValueError(
            f"{path}: format version {version} is newer than this release reads ({supported}). Upgrade rgbd_sod"
        )
