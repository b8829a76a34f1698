"""Inflate a 2D network to 3D."""

import copy
from typing import TypeVar

import torch
from timm.layers import Conv2dSame
from torch import nn

from .folded import FoldedConv3d, FoldedNorm

Network = TypeVar("Network", bound=nn.Module)


def inflate(network: Network) -> Network:
    """Return a copy of a convolutional network, such as timm's, that works on folded tensors.

    Kernels larger than 1x1 get three slices along T. The centre slice is the 2D kernel and the others are
    zero, so the copy starts out running the 2D network on each slice alone.

    Args:
        network: Made of convolutions, batch norm and layers without weights. It is left as it is.
    """
    return _inflate(copy.deepcopy(network), type(network).__name__)  # type: ignore[return-value]


def _inflate(module: nn.Module, path: str) -> nn.Module:
    if isinstance(module, nn.Conv2d) and not isinstance(module, Conv2dSame) and module.padding_mode == "zeros":
        return _inflate_convolution(module)
    if isinstance(module, nn.BatchNorm2d):
        return FoldedNorm(module, module.num_features)
    if next(module.parameters(recurse=False), None) is not None:
        raise ValueError(
            f"can't inflate {path} ({type(module).__name__}): only zero-padded convolutions, batch norm and "
            "layers without weights have a 3D form"
        )
    for name, child in module.named_children():
        setattr(module, name, _inflate(child, f"{path}.{name}"))
    return module


@torch.no_grad()
def _inflate_convolution(flat: nn.Conv2d) -> FoldedConv3d:
    slices = 1 if flat.kernel_size == (1, 1) else 3
    inflated = FoldedConv3d(
        flat.in_channels,
        flat.out_channels,
        (slices, *flat.kernel_size),  # type: ignore[arg-type]
        (1, *flat.stride),  # type: ignore[arg-type]
        (slices // 2, *flat.padding),  # type: ignore[arg-type]
        (1, *flat.dilation),  # type: ignore[arg-type]
        flat.groups,
        bias=False,
        device="meta",
    )
    inflated.weight = nn.Parameter(flat.weight.new_zeros(inflated.weight.shape))
    inflated.weight[:, :, slices // 2] = flat.weight
    inflated.bias = flat.bias
    return inflated.train(flat.training)
