"""Files that hold only what further training changed in an earlier tag's weights.

They are a quarter of a packed file's size, so better weights can ship while every earlier tag still loads.
Each tensor of the model is one of:
- absent: the earlier one;
- stored whole;
- stored as `KEY:change`, which is added to the earlier one;
- stored as `KEY:up` and `KEY:down`, whose product is added to it.

A change is small beside the weight, so four bits for each value are enough. Each also has `:scales`.
"""

from collections.abc import Mapping
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from .._utils.tensor_files import check_version, read_tensors, write_tensors
from .packed import compact, factorise

FORMAT_VERSION = 1
BLOCK = 64  # values that share a scale
LARGEST_CODE = 7
# Smaller tensors cost little to keep whole, and the heads among them matter most.
SMALLEST_ROUNDED = 2048


def write_update(later: Mapping[str, Tensor], earlier: Mapping[str, Tensor], path: Path) -> None:
    tensors, shapes = {}, {}
    for key, value in later.items():
        if torch.equal(value, earlier[key]):
            continue
        if value.ndim < 2 or value.numel() < SMALLEST_ROUNDED:
            tensors[key] = compact(key, value)
            continue
        change = (value - earlier[key]).flatten(1)
        factors = factorise(change)
        # With `up` transposed, the values in a block belong to one component, and so are alike in size.
        for part, matrix in ({"up": factors[0].T, "down": factors[1]} if factors else {"change": change}).items():
            name = f"{key}:{part}"
            shapes[name] = list(matrix.shape)
            tensors[name], tensors[f"{name}:scales"] = _to_four_bits(matrix)
    write_tensors(path, tensors, {"format_version": FORMAT_VERSION, "shapes": shapes})


def read_update(earlier: Mapping[str, Tensor], path: Path) -> dict[str, Tensor]:
    """Return the later weights' whole state."""
    tensors, header = read_tensors(path)
    check_version(header, FORMAT_VERSION, path)
    state = dict(earlier) | {key: value for key, value in tensors.items() if ":" not in key}

    def matrix(name: str) -> Tensor:
        return _from_four_bits(tensors[name], tensors[f"{name}:scales"], *header["shapes"][name])

    for key, part in (name.split(":") for name in header["shapes"]):
        if part != "down":
            with torch.autocast("cpu", enabled=False):
                change = matrix(f"{key}:up").T @ matrix(f"{key}:down") if part == "up" else matrix(f"{key}:change")
            state[key] = earlier[key] + change.view(earlier[key].shape)
    return state


def _to_four_bits(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Return two codes in each byte, and a scale for each block."""
    blocks = F.pad(matrix.flatten(), (0, -matrix.numel() % BLOCK)).view(-1, BLOCK)
    scales = (blocks.abs().amax(1, keepdim=True) / LARGEST_CODE).bfloat16()  # fp16 would flush tiny ones to zero
    codes = ((blocks / scales).nan_to_num().round().clamp(-LARGEST_CODE, LARGEST_CODE) + LARGEST_CODE).byte()
    return 16 * codes[:, ::2] + codes[:, 1::2], scales


def _from_four_bits(pairs: Tensor, scales: Tensor, rows: int, columns: int) -> Tensor:
    codes = torch.stack([pairs // 16, pairs % 16], dim=2).flatten(1)
    return ((codes.float() - LARGEST_CODE) * scales).flatten()[: rows * columns].view(rows, columns)
