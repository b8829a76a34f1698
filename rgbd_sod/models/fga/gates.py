"""FGA's factorized gated attention, and the attentions that its paper compares it with."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...layers.basic import fast_layout


def batch_norm(norm: nn.Module, x: Tensor) -> Tensor:
    """Apply batch norm, with its running statistics when the batch has one value for each channel."""
    if not norm.training or x.numel() > x.shape[1] or not hasattr(norm, "track_running_stats") or _is_synced(norm):
        return norm(x)
    return F.batch_norm(x, norm.running_mean, norm.running_var, norm.weight, norm.bias, eps=norm.eps)  # type: ignore[arg-type]


def _is_synced(norm: nn.Module) -> bool:
    # Other processes supply the missing values, and would hang if this one stayed out.
    distributed = torch.distributed
    return isinstance(norm, nn.SyncBatchNorm) and distributed.is_initialized() and distributed.get_world_size() > 1


def apply_gate(x: Tensor, channel: Tensor, spatial: Tensor) -> Tensor:
    """Equation 8: (G^c G^s / r) * X for X (B,C,H,W), G^c (B,C,r) and G^s (B,r,H,W)."""
    pixels = x.permute(0, 2, 3, 1)
    gate = torch.bmm(spatial.flatten(2).mT, channel.mT / channel.shape[2])
    return fast_layout((pixels * gate.view(pixels.shape)).permute(0, 3, 1, 2))


def quadrant_means(x: Tensor) -> Tensor:
    """Adaptive average pooling to 2x2, as a product that is fast in channels-last memory and exports at odd sizes."""

    def halves(length: int) -> Tensor:
        first = (torch.arange(length, device=x.device) < (length + 1) // 2).to(x.dtype)
        return torch.stack([first, first.flip(0)]) / ((length + 1) // 2)

    windows = (halves(x.shape[2])[:, None, :, None] * halves(x.shape[3])[None, :, None, :]).reshape(1, 4, -1)
    return torch.bmm(windows.expand(x.shape[0], -1, -1), x.permute(0, 2, 3, 1).flatten(1, 2)).mT


class ThinConv2d(nn.Conv2d):
    """For so few outputs that a direct convolution would leave most vector lanes idle.

    Each kernel row becomes an output channel of a one-row convolution, and the shifted rows are summed.
    """

    def __init__(self, inputs: int, outputs: int, size: int) -> None:
        super().__init__(inputs, outputs, size, padding=size // 2, bias=False)

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        size, height = self.kernel_size[0], x.shape[2]
        by_row = self.weight.permute(2, 0, 1, 3).flatten(0, 1).unsqueeze(2)
        rows = F.conv2d(x, by_row, padding=(0, size // 2)).contiguous()
        first, *rest = F.pad(rows, (0, 0, size // 2, size // 2)).split(self.out_channels, dim=1)
        return sum((row[:, :, shift : shift + height] for shift, row in enumerate(rest, 1)), first[:, :, :height])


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
