"""The weights files in the package. Each lists changes to a base, and holds that base's checksum.

The base is the pretrained networks, an earlier tag, or both. Each tensor of the model is one of:
- absent: the base's own;
- stored whole, as `KEY`;
- stored as `KEY:change`, which is added to the base's, or to zero if the base has none of that shape;
- stored as `KEY:up` (rank, outputs) and `KEY:down` (rank, inputs), whose product is added likewise.

A change or factor is floats, or else 4-bit or 8-bit codes in blocks, with a scale for each block in `:scales`.
"""

import zlib
from collections.abc import Mapping
from math import prod
from pathlib import Path

import torch
from torch import Tensor

from .._utils.tensor_files import check_version, checksum, read_tensors

FORMAT_VERSION = 2
BLOCK = 64  # values that share a scale


def base_checksum(pretrained: Mapping[str, Tensor], earlier_file: Path | None) -> str:
    """An earlier tag counts by its file's bytes, since its merged weights round differently on each processor."""
    start = zlib.crc32(earlier_file.read_bytes()) if earlier_file else 0
    return checksum({key: value for key, value in pretrained.items() if value.is_floating_point()}, start)


def decode(codes: Tensor, scales: Tensor) -> Tensor:
    """Return the values, padded to whole blocks. Half a block of bytes holds two 4-bit codes in each."""
    if codes.shape[1] == BLOCK:
        return ((codes.float() - 127) * scales).flatten()
    return ((torch.stack([codes >> 4, codes & 15], dim=2).flatten(1).float() - 7) * scales).flatten()


def apply_changes(state: dict[str, Tensor], base: str, path: Path) -> None:
    """Turn `state`, whose checksum is `base`, into the weights that the file describes. Tensors change in place."""
    tensors, header = read_tensors(path)
    check_version(header, FORMAT_VERSION, path)
    if header.get("base") != base:
        raise OSError(
            f"{path.name} lists changes to weights with checksum {header.get('base')}, but those found have {base}. "
            "A cached backbone may be damaged: delete it from the Hugging Face cache, or reinstall rgbd_sod"
        )

    def matrix(name: str, rows: int, columns: int) -> Tensor:
        scales = tensors.get(f"{name}:scales")
        values = tensors[name].float().flatten() if scales is None else decode(tensors[name], scales)
        return values[: rows * columns].view(rows, columns)

    state |= {
        key: value.float() if value.is_floating_point() else value for key, value in tensors.items() if ":" not in key
    }
    for key, (rank, outputs, *rest) in header["changed"].items():
        if rank:
            with torch.autocast("cpu", enabled=False):
                change = matrix(f"{key}:up", rank, outputs).T @ matrix(f"{key}:down", rank, prod(rest))
        else:
            change = matrix(f"{key}:change", outputs, prod(rest))
        change = change.view(outputs, *rest)
        state[key] = state[key].add_(change) if key in state and state[key].shape == change.shape else change
