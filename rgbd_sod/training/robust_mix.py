"""Spoil a sample's photo or its depth, so that a model learns when to believe each.

Depth drawn from the mask alone is a shortcut: a network reads the answer off it and then fails on real
depth. So made-up depth also holds another image's shape, and often lacks the true one.
"""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.transforms import v2

from ..data.depth import fill_holes

EMPTY_SHARE = 0.03
# A photo is spoiled more often when real depth can stand in for it.
REAL_DEPTH_WEIGHT = 3.0


def robust_mix(
    rgb: Tensor, depth: Tensor, mask: Tensor, stranger: Callable[[], tuple[Tensor, Tensor, Tensor]], spoil_share: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the sample as a camera might have given it. `stranger` loads some other sample."""
    size = rgb.shape[-1]
    if _chance(EMPTY_SHARE):
        return _empty_scene(rgb, mask)
    has_depth = bool(depth.any())
    spoil = _chance(spoil_share * (REAL_DEPTH_WEIGHT if has_depth else 1))
    draw = _uniform(0, 1)
    if has_depth and draw < 0.1:
        depth = torch.zeros_like(depth)
    elif has_depth and draw < 0.2 and not spoil:
        depth = torch.rot90(depth, int(torch.randint(1, 4, ())), (1, 2))
    elif not has_depth and draw > (0.1 if spoil else 0.3):
        depth = _relief(size) + _uniform(0, 0.5) * _soften(stranger()[2])
        if spoil or draw > 0.55:
            # Real objects stand on something, so the step in depth fades along part of the outline.
            depth = depth + _uniform(0.05, 0.8) * _soften(mask) * (0.2 + _relief(size))
        depth = _unit_range(depth)
    if depth.any():
        depth = _cut_holes(depth) if _chance(0.4) else depth
        depth = 1 - depth if _chance(0.5) else depth
    return _spoil(rgb, mask) if spoil else _retint(rgb), depth, mask


def _uniform(low: float, high: float) -> float:
    return float(torch.empty(()).uniform_(low, high))


def _chance(probability: float) -> bool:
    return _uniform(0, 1) < probability


def _unit_range(plane: Tensor) -> Tensor:
    return (plane - plane.min()) / (plane.max() - plane.min() + 1e-6)


def _clouds(cells: int, size: int) -> Tensor:
    return F.interpolate(torch.rand(1, 1, cells, cells), size, mode="bilinear", align_corners=True)[0]


def _relief(size: int) -> Tensor:
    """A floor that slopes towards the camera, with gentle bumps."""
    slope = torch.linspace(0, _uniform(0, 1.5), size).view(1, size, 1)
    return _unit_range(slope + _clouds(3, size) + _uniform(0, 0.4) * _clouds(8, size))


def _soften(mask: Tensor) -> Tensor:
    """Blur and shift a shape, as depth edges never lie exactly on the photo's."""
    size = mask.shape[-1]
    coarse = F.interpolate(mask[None], max(8, int(size / _uniform(1.5, 6))), mode="area")
    reach = max(1, size // 80)
    shifted = F.pad(F.interpolate(coarse, size, mode="bilinear"), [reach] * 4, mode="replicate")[0]
    return v2.RandomCrop(size)(shifted)


def _cut_holes(depth: Tensor) -> Tensor:
    """Cut shadows beside edges and patches of dropout, then fill them as reading does."""
    size = depth.shape[-1]
    shadows = (depth - depth.roll(int(torch.randint(1, 5, ())), 2)) > 0.1
    holes = (shadows | (_clouds(int(torch.randint(6, 30, ())), size) < _uniform(0.1, 0.35)))[0].numpy()
    return depth if holes.all() else torch.from_numpy(np.ascontiguousarray(fill_holes(depth[0].numpy(), holes)))[None]


def _retint(rgb: Tensor) -> Tensor:
    return (rgb * _uniform(0.75, 1.2) * (1 + 0.05 * torch.randn(3, 1, 1))).clamp(0, 1)


def _spoil(rgb: Tensor, mask: Tensor) -> Tensor:
    draw = _uniform(0, 1)
    if draw < 0.75:
        return _darken(rgb)
    if draw < 0.87:
        return (rgb + _uniform(0.03, 0.2) * torch.randn_like(rgb)).clamp(0, 1)
    # Camouflage: paint the object with the scene from elsewhere in the frame.
    return torch.lerp(rgb, rgb.roll(rgb.shape[-1] // 2, 2), _uniform(0.4, 0.8) * _soften(mask))


def _darken(rgb: Tensor) -> Tensor:
    """Under-expose with sensor noise that is clipped at black, then averaged by the resize."""
    signal, noise = rgb * 10 ** _uniform(-1.8, -1.0), _uniform(3, 10) / 255
    z = signal / noise
    clipped_mean = signal * torch.special.ndtr(z) + noise * torch.exp(-z * z / 2) / (2 * torch.pi) ** 0.5
    left_over = noise * _uniform(0.15, 0.45)
    return ((clipped_mean + left_over * torch.randn_like(rgb)) * 255).round().clamp(0, 255) / 255


def _empty_scene(rgb: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A wall, or an object-free corner of the photo enlarged. Saliency data sets have neither."""
    size = rgb.shape[-1]
    side = int(size * _uniform(0.15, 0.35))
    corner = v2.RandomCrop(side)(torch.cat([rgb, mask]))
    if _chance(0.6) and not corner[3].any():
        rgb = v2.functional.resize(corner[:3], [size, size])
    else:
        paint = _uniform(0, 1) + _uniform(0, 0.2) * torch.randn(3, 1, 1)
        rgb = paint + _uniform(0, 0.25) * (_clouds(2, size) - 0.5) + 0.04 * _uniform(0, 1) ** 2 * torch.randn_like(rgb)
    # A flat wall's depth is a slope or, once stretched, pure sensor noise.
    depth = _unit_range(_clouds(2, size) + _uniform(0, 1) ** 4 * torch.randn_like(mask))
    return rgb.clamp(0, 1), depth * _chance(0.7), torch.zeros_like(mask)
