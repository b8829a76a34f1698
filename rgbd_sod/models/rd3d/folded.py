"""3D layers computed with 2D kernels.

A *folded* tensor holds B,C,T,H,W as B,T*C,H,W: slice t is channels t*C to (t+1)*C. Concatenating along T is
then concatenating channels, and pooling, resizing and activations need no change at all.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...layers import basic

# Up to this many slices, one dense kernel with zero blocks is cheaper than gathering each slice's neighbours.
DENSE_SLICES = 3


def fold(x: Tensor) -> Tensor:
    """B,C,T,H,W to B,T*C,H,W."""
    return x.transpose(1, 2).flatten(1, 2)


def unfold(x: Tensor, channels: int) -> Tensor:
    """B,T*C,H,W to B,C,T,H,W."""
    return x.unflatten(1, (-1, channels)).transpose(1, 2)


def per_slice(pointwise: Callable[[Tensor], Tensor], x: Tensor, channels: int) -> Tensor:
    """Apply a pointwise 2D layer to every slice. In channels-last memory nothing is copied."""
    batch, _, height, width = x.shape
    if x.device.type in basic.CHANNELS_FIRST_DEVICES:
        return pointwise(x.reshape(-1, channels, height, width).contiguous()).reshape(batch, -1, height, width)
    side_by_side = x.permute(0, 2, 3, 1).reshape(batch, height, -1, channels).permute(0, 3, 1, 2)
    return pointwise(side_by_side).permute(0, 2, 3, 1).reshape(batch, height, width, -1).permute(0, 3, 1, 2)


def neighbourhoods(x: Tensor, channels: int) -> Tensor:
    """Give each slice the one before and the one after it, or zeros: T*C channels become T*3C."""
    slices = x.split(channels, dim=1)
    padded = [torch.zeros_like(slices[0]), *slices, torch.zeros_like(slices[0])]
    return torch.cat([padded[t + offset] for t in range(len(slices)) for offset in range(3)], dim=1)


class FoldedConv3d(nn.Conv3d):
    """A `Conv3d`, with the same parameters, over folded tensors.

    Along T the kernel has one slice, three slices padded by one, or as many as the input without padding.
    """

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        slices = x.shape[1] // self.in_channels
        if self.kernel_size == (1, 1, 1) and self.stride == (1, 1, 1):
            weight = self.weight[:, :, 0]
            return per_slice(lambda part: F.conv2d(part, weight, self.bias, groups=self.groups), x, self.in_channels)
        few_pixels = x.is_cpu and not torch.is_grad_enabled() and x[:, 0].numel() < 2 * self.in_channels
        if few_pixels and (slices, self.padding[0], self.groups) == (2, 1, 1):
            return self._on_windows(x)
        weight, bias, groups = self.as_2d(slices)
        if self.gathers_neighbours(slices):
            x = neighbourhoods(x, self.in_channels)
        return F.conv2d(x, weight, bias, self.stride[1:], self.padding[1:], self.dilation[1:], groups)

    def _on_windows(self, x: Tensor) -> Tensor:
        """Rearrange the input instead of the kernel, which on a small map is much the larger."""
        padded = F.pad(unfold(x, self.in_channels), (0, 0, 0, 0, 1, 1))
        windows = torch.cat([padded[:, :, :3], padded[:, :, 1:]]).flatten(1, 2).contiguous()
        y = F.conv2d(
            windows, self.weight.flatten(1, 2), self.bias, self.stride[1:], self.padding[1:], self.dilation[1:]
        )
        return basic.fast_layout(torch.cat(y.chunk(2), dim=1))

    def gathers_neighbours(self, slices: int) -> bool:
        """Whether the kernel from `as_2d` expects `neighbourhoods` of its input."""
        return self.padding[0] == 1 and slices > DENSE_SLICES and self.groups == 1

    def as_2d(self, slices: int) -> tuple[Tensor, Tensor | None, int]:
        """Return the weight, bias and groups of the equivalent 2D convolution."""
        if self.padding[0] == 0 and self.kernel_size[0] > 1:
            return fold(self.weight), self.bias, 1
        bias = None if self.bias is None else self.bias.repeat(slices)
        if self.padding[0] == 0 or self.gathers_neighbours(slices):
            return fold(self.weight).repeat(slices, 1, 1, 1), bias, slices * self.groups
        # For two slices this is the block matrix [[w2, w3], [w1, w2]] of RD3D's equation 1.
        taps = self._ungrouped().unbind(2)
        zeros = torch.zeros_like(taps[0]) if slices > 2 else taps[0]
        rows = [
            torch.cat([taps[source - t + 1] if abs(source - t) < 2 else zeros for source in range(slices)], dim=1)
            for t in range(slices)
        ]
        return torch.cat(rows), bias, 1

    def _ungrouped(self) -> Tensor:
        if self.groups == 1:
            return self.weight
        blocks = self.weight.unflatten(0, (self.groups, -1))
        diagonal = torch.eye(self.groups, dtype=blocks.dtype, device=blocks.device).view(self.groups, 1, -1, 1, 1, 1, 1)
        return (blocks.unsqueeze(2) * diagonal).flatten(2, 3).flatten(0, 1)


class FoldedNorm(nn.Module):
    """Runs a stock 2D norm over a folded tensor, with the statistics of its 3D form."""

    def __init__(self, norm: nn.Module, channels: int) -> None:
        super().__init__()
        self.norm, self.channels = norm, channels

    def forward(self, x: Tensor) -> Tensor:
        return per_slice(self.norm, x, self.channels)
