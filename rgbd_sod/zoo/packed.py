"""The small files in the package, which hold only what training changed in a pretrained backbone.

Each tensor of the model is one of:
- listed under "unchanged": the backbone's own;
- stored whole;
- stored as `KEY:up` and `KEY:down`, whose product is added to the backbone's tensor, or for a tensor
  outside the backbone is the whole value.
"""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from .._utils.tensor_files import check_version, read_tensors, write_tensors
from ..models.base import SaliencyModel

FORMAT_VERSION = 1
MAX_RANK = 48


def _pretrained(untrained: SaliencyModel) -> dict[str, Tensor]:
    return untrained.backbone.state_dict(prefix="backbone.")


def pack(trained: SaliencyModel, untrained: SaliencyModel, path: Path) -> None:
    """Write what turns `untrained`, fresh from `pretrained="backbone"`, into `trained`."""
    base, tensors, unchanged = _pretrained(untrained), {}, []
    for key, value in trained.state_dict().items():
        if key in base and torch.equal(value, base[key]):
            unchanged.append(key)
        elif value.ndim > 1 and (factors := factorise((value - base.get(key, 0)).flatten(1))):
            tensors[f"{key}:up"], tensors[f"{key}:down"] = (factor.half() for factor in factors)
        else:
            tensors[key] = compact(key, value)
    write_tensors(path, tensors, {"format_version": FORMAT_VERSION, "unchanged": unchanged})


def compact(key: str, value: Tensor) -> Tensor:
    """Half precision, except for running statistics, which can leave its range."""
    return value.half() if value.is_floating_point() and "running_" not in key else value


def factorise(matrix: Tensor) -> tuple[Tensor, Tensor] | None:
    """Return factors if the matrix has low rank and they are smaller than it."""
    left, strengths, right = torch.svd_lowrank(matrix, q=min(MAX_RANK + 1, *matrix.shape))
    rank = int((strengths > 1e-4 * strengths[0]).sum())
    if rank > MAX_RANK or rank * sum(matrix.shape) >= matrix.numel():
        return None
    root = strengths[:rank].sqrt()
    return left[:, :rank] * root, (right[:, :rank] * root).T


def unpack(untrained: SaliencyModel, path: Path) -> Mapping[str, Tensor]:
    """Return the trained model's whole state."""
    tensors, header = read_tensors(path)
    check_version(header, FORMAT_VERSION, path)
    base, shapes = _pretrained(untrained), untrained.state_dict()
    state = {key: base[key] for key in header["unchanged"]}
    for stored, value in tensors.items():
        key, _, part = stored.partition(":")
        if not part:
            state[key] = value
        elif part == "up":
            with torch.autocast("cpu", enabled=False):
                product = value.float() @ tensors[f"{key}:down"].float()
            state[key] = product.view(shapes[key].shape).add_(base.get(key, 0))
    return state
