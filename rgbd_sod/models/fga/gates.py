"""FGA's factorized gated attention, and the attentions that its paper compares it with."""

from typing import Any

import torch
from torch import Tensor, nn

from ...layers.basic import batch_norm
from .tiled import ThinConv2d


class ApplyGate(torch.autograd.Function):
    """Equation 8 forwards and equation 9 backwards, for x (B,N,C), spatial (B,N,r) and channel (B,r,C).

    The gate is formed in the buffer that becomes the result, so no N x C gate is ever kept.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, spatial: Tensor, channel: Tensor) -> Tensor:
        ctx.save_for_backward(x, spatial, channel)
        return torch.bmm(spatial, channel / channel.shape[1]).mul_(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:  # type: ignore[override]
        x, spatial, channel = ctx.saved_tensors
        factors = channel.shape[1]
        product = gradient * x
        to_spatial, to_channel = torch.bmm(channel / factors, product.mT).mT, torch.bmm(spatial.mT, product) / factors
        # Reusing the product's memory saves a full-size allocation.
        return product.baddbmm_(spatial, channel / factors, beta=0).mul_(gradient), to_spatial, to_channel


def apply_gate(x: Tensor, channel: Tensor, spatial: Tensor) -> Tensor:
    """Return (G^c G^s / r) * X for X (B,C,H,W), G^c (B,C,r) and G^s (B,r,H,W)."""
    pixels = x.permute(0, 2, 3, 1)
    gated = ApplyGate.apply(pixels.flatten(1, 2), spatial.flatten(2).mT.to(x.dtype), channel.mT.to(x.dtype))
    return gated.view(pixels.shape).permute(0, 3, 1, 2)


def quadrant_means(x: Tensor) -> Tensor:
    """Adaptive average pooling to 2x2, as a product that is fast in channels-last memory and exports at odd sizes."""

    def halves(length: int) -> Tensor:
        first = (torch.arange(length, device=x.device) < (length + 1) // 2).to(x.dtype)
        return torch.stack([first, first.flip(0)]) / ((length + 1) // 2)

    windows = (halves(x.shape[2])[:, None, :, None] * halves(x.shape[3])[None, :, None, :]).reshape(1, 4, -1)
    return torch.bmm(windows.expand(x.shape[0], -1, -1), x.permute(0, 2, 3, 1).flatten(1, 2)).mT


class SpatialGates(nn.Module):
    """A 7x7 convolution, batch norm and a sigmoid."""

    def __init__(self, channels: int, gates: int) -> None:
        super().__init__()
        self.conv = ThinConv2d(channels, gates, 7) if gates <= 8 else nn.Conv2d(channels, gates, 7, 1, 3, bias=False)
        self.norm = nn.BatchNorm2d(gates)

    def forward(self, x: Tensor) -> Tensor:
        return batch_norm(self.norm, self.conv(x)).sigmoid()


class FactorizedGate(nn.Module):
    """Figure 3: r channel gates and r spatial gates whose product gates every value."""

    def __init__(self, channels: int, factors: int) -> None:
        super().__init__()
        self.factors = factors
        self.channel = nn.Linear(4 * channels, channels * factors, bias=False)
        self.channel_norm = nn.BatchNorm1d(channels * factors)
        self.spatial = SpatialGates(channels, factors)

    def gates(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return G^c (B,C,r) and G^s (B,r,H,W)."""
        channel = batch_norm(self.channel_norm, self.channel(quadrant_means(x).flatten(1))).sigmoid()
        return channel.unflatten(1, (-1, self.factors)), self.spatial(x)

    def forward(self, x: Tensor) -> Tensor:
        return apply_gate(x, *self.gates(x))


class ConvolutionalGate(SpatialGates):
    """Table 2's SA with one gate, and its CGA with one for each channel."""

    def forward(self, x: Tensor) -> Tensor:
        return x * super().forward(x)


class CBAM(nn.Module):
    """Channel attention and then spatial attention, with the defaults of Woo et al. (2018)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(1, channels // 16)
        self.channel = nn.Sequential(nn.Linear(channels, hidden), nn.ReLU(), nn.Linear(hidden, channels))
        self.spatial = SpatialGates(2, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = x * (self.channel(x.mean((2, 3))) + self.channel(x.amax((2, 3)))).sigmoid()[..., None, None]
        return x * self.spatial(torch.cat([x.amax(1, keepdim=True), x.mean(1, keepdim=True)], dim=1))
