"""Layers with constant weights, which on a CPU are kept in oneDNN's own layout instead of rebuilt on every call."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..models.rd3d.folded import FoldedConv3d, neighbourhoods, per_slice

# By the name that oneDNN and `torch.nn.functional` share.
ACTIVATIONS: dict[type, str] = {nn.ReLU: "relu", nn.Hardswish: "hardswish"}
# Below this many multiplications, calling oneDNN takes longer than a plain matrix product.
SMALL_PRODUCT = 4_000_000


class FusedLayer(nn.Module):
    weight: Tensor
    bias: Tensor
    # Whether to pack the weight at the first call, when the input's shape is known.
    packs = False

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.register_buffer("weight", weight.detach())
        self.register_buffer("bias", weight.new_zeros(len(weight)) if bias is None else bias.detach())

    def __getstate__(self) -> dict[str, Any]:
        weight = self.weight.to_dense() if self.weight.is_mkldnn else self.weight
        return super().__getstate__() | {"_buffers": self._buffers | {"weight": weight}}


class FusedConv(FusedLayer):
    """A 2D convolution, with its activation if it has one."""

    def __init__(self, conv: Any, input_channels: int, activation: nn.Module | None, portable: bool) -> None:
        weight, bias, groups, gathers, side_by_side = conv.weight, conv.bias, conv.groups, False, False
        if isinstance(conv, FoldedConv3d):
            slices = input_channels // conv.in_channels
            # The free view needs channels-last memory, which an exported graph can't count on.
            side_by_side = not portable and conv.kernel_size == conv.stride == (1, 1, 1)
            gathers = conv.gathers_neighbours(slices)
            weight, bias, groups = conv.as_2d(1 if side_by_side else slices)
        super().__init__(weight.clone(memory_format=torch.contiguous_format if portable else torch.channels_last), bias)
        self.channels, self.gathers, self.side_by_side = conv.in_channels, gathers, side_by_side
        self.activation = "none" if activation is None else ACTIVATIONS[type(activation)]
        self.padding, self.stride, self.dilation, self.groups = (
            conv.padding[-2:],
            conv.stride[-2:],
            conv.dilation[-2:],
            groups,
        )
        self.pointwise = (weight.shape[2:], self.stride, self.padding, groups) == ((1, 1), (1, 1), (0, 0), 1)

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.bias.dtype)
        if self.side_by_side:
            return per_slice(self._convolve, x, self.channels)
        return self._convolve(neighbourhoods(x, self.channels) if self.gathers else x)

    def _convolve(self, x: Tensor) -> Tensor:
        geometry, weight = (self.padding, self.stride, self.dilation, self.groups), self.weight
        if not self.packs:
            return self._activate(
                torch.conv2d(x, weight, self.bias, self.stride, self.padding, self.dilation, self.groups)
            )
        if not weight.is_mkldnn:
            if self.pointwise and x.dtype == torch.float32 and x.numel() * len(weight) < SMALL_PRODUCT:
                return self._activate(F.linear(x.permute(0, 2, 3, 1), weight.flatten(1), self.bias)).permute(0, 3, 1, 2)
            self.weight = weight = torch.ops.mkldnn._reorder_convolution_weight(weight, *geometry, list(x.shape))
        return torch.ops.mkldnn._convolution_pointwise(x, weight, self.bias, *geometry, self.activation, [], "")

    def _activate(self, x: Tensor) -> Tensor:
        return x if self.activation == "none" else getattr(F, self.activation)(x, inplace=True)


class FusedLinear(FusedLayer):
    def forward(self, x: Tensor) -> Tensor:
        x, weight = x.to(self.bias.dtype), self.weight
        if not self.packs or x.dtype == torch.float32:  # there the stock product is as fast
            return F.linear(x, weight, self.bias)
        if not weight.is_mkldnn:
            self.weight = weight = torch.ops.mkldnn._reorder_linear_weight(weight, x.numel() // x.shape[-1])
        return torch.ops.mkldnn._linear_pointwise(x, weight, self.bias, "none", [], "")
