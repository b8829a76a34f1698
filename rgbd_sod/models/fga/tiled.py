"""Convolutions with a faster backward pass on a CPU, where the stock weight gradient is most of FGA's cost."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

# Pixels in each matrix product: enough to run at full rate, few enough to stay in cache.
TILE = 2048


class _TiledBackward(torch.autograd.Function):
    """Unrolls the output's gradient tile by tile, and gets both gradients from each tile by matrix products."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, convolve: Any) -> Tensor:
        ctx.save_for_backward(x, weight)
        return convolve(x)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None, None]:
        x, weight = ctx.saved_tensors
        outputs, channels, size, _ = weight.shape
        pixels = x.permute(0, 2, 3, 1)
        padded = F.pad(gradient.permute(0, 2, 3, 1), [0, 0] + [size // 2] * 4).contiguous()
        windows = padded.unfold(1, size, 1).unfold(2, size, 1).permute(0, 1, 2, 4, 5, 3)  # B,H,W,k,k,outputs
        taps = weight.flip(2, 3).permute(2, 3, 0, 1).reshape(-1, channels)
        to_pixels, to_taps = x.new_empty(pixels.shape), torch.zeros_like(taps)
        rows = max(1, TILE // x.shape[3])
        for image in range(len(x)):
            tiles = (whole[image].split(rows) for whole in (windows, pixels, to_pixels))
            for window, source, target in zip(*tiles, strict=True):
                unrolled = window.reshape(-1, len(taps))
                torch.mm(unrolled, taps, out=target.view(-1, channels))
                to_taps.addmm_(unrolled.T, source.reshape(-1, channels))
        to_weight = to_taps.view(size, size, outputs, channels).permute(2, 3, 0, 1).flip(2, 3).contiguous()
        to_bias = gradient.sum((0, 2, 3)) if ctx.needs_input_grad[2] else None
        return to_pixels.permute(0, 3, 1, 2), to_weight, to_bias, None


class TiledConv2d(nn.Conv2d):
    """A square convolution that keeps the size, with a faster backward pass for eager fp32 on a CPU."""

    def forward(self, x: Tensor) -> Tensor:
        eager = not torch.compiler.is_compiling() and not torch.is_autocast_enabled("cpu")
        if eager and x.is_cpu and x.requires_grad and self.weight.requires_grad:
            return _TiledBackward.apply(x, self.weight, self.bias, self.convolve)
        return self.convolve(x)

    def convolve(self, x: Tensor) -> Tensor:
        return super().forward(x)


def tile_convolutions(network: nn.Module) -> None:
    """Replace each plain 3x3 convolution that keeps the size. The parameters stay the same objects."""
    for name, conv in list(network.named_modules()):
        if type(conv) is not nn.Conv2d or (conv.kernel_size, conv.groups, conv.padding_mode) != ((3, 3), 1, "zeros"):
            continue
        if conv.stride == conv.padding == conv.dilation == (1, 1):
            tiled = TiledConv2d(conv.in_channels, conv.out_channels, 3, padding=1, device="meta")
            tiled.weight, tiled.bias = conv.weight, conv.bias
            network.set_submodule(name, tiled)


class ThinConv2d(TiledConv2d):
    """For so few outputs that a direct convolution would leave most vector lanes idle.

    Each kernel row becomes an output channel of a one-row convolution, and the shifted rows are summed.
    """

    def __init__(self, inputs: int, outputs: int, size: int) -> None:
        super().__init__(inputs, outputs, size, padding=size // 2, bias=False)

    def convolve(self, x: Tensor) -> Tensor:
        size, height = self.kernel_size[0], x.shape[2]
        by_row = self.weight.permute(2, 0, 1, 3).flatten(0, 1).unsqueeze(2)
        rows = F.conv2d(x, by_row, padding=(0, size // 2)).contiguous()
        first, *rest = F.pad(rows, (0, 0, size // 2, size // 2)).split(self.out_channels, dim=1)
        return sum((row[:, :, shift : shift + height] for shift, row in enumerate(rest, 1)), first[:, :, :height])
