"""Made-up depth for a photo, as nearness: larger is nearer.

Depth drawn from the mask alone is a shortcut, which fails on real depth. So objects here recede and lose
their thin parts, and other things stand as near as they do.
"""

import torch
from torch import Tensor

from .fields import axes, blur, bounds, chance, clouds, photo_region, step, uniform, unit_range


def backdrop(rgb: Tensor) -> Tensor:
    """A floor below a horizon, a slant, gentle bumps, and steps along the photo's own regions; in [0, 1]."""
    x, y = axes(rgb)
    floor = (y - uniform(rgb, -1.2, 0.6)).clamp(min=0) * uniform(rgb, -0.3, 1.2).clamp(min=0)
    ground = floor + x * uniform(rgb, -0.6, 0.6) ** 3 * 2 + uniform(rgb, 0, 0.7) ** 2 * clouds(rgb, 4)
    for _ in range(3):
        ground = ground + uniform(rgb, -0.7, 0.7) ** 3 * 1.5 * photo_region(rgb)
    return unit_range(ground)


def body(rgb: Tensor, mask: Tensor) -> Tensor:
    """An object's own relief, about 0 and mostly within 1: a slant, a bulge, and parts."""
    (x, y), (centre_x, centre_y, width, height) = axes(rgb), bounds(mask)
    slant = uniform(rgb, -0.7, 0.7) * (x - centre_x) / width + uniform(rgb, -0.4, 0.6) * (y - centre_y) / height
    bulge = uniform(rgb, 0, 1) * (blur(mask, rgb.shape[3] / 14) - 0.8)
    return slant + bulge + uniform(rgb, -0.6, 0.6) * photo_region(rgb) + uniform(rgb, 0, 1) * (clouds(rgb, 7) - 0.5)


def made_up_depth(rgb: Tensor, mask: Tensor) -> Tensor:
    (x, y), (centre_x, centre_y, width, height) = axes(rgb), bounds(mask)
    ground, rise = backdrop(rgb) * uniform(rgb, 0.15, 1), uniform(rgb, 0.2, 1) ** 2
    level = (ground * mask).amax((2, 3), keepdim=True) + rise * uniform(rgb, 0, 0.8)
    pedestal = (y > centre_y + height * uniform(rgb, 0.6, 1)) & ((x - centre_x).abs() < width * uniform(rgb, 0.4, 3))
    rim = step(torch.maximum(x.abs(), y) + 0.8 * clouds(rgb, 5) - uniform(rgb, 1.25, 1.55), 25)
    stranger = mask.roll(1, 0).flip(3).roll(mask.shape[3] // 4, 3)
    for shape, share, least, most in (
        (pedestal.float(), 0.25, 0.85, 1.1),
        (photo_region(rgb), 0.4, 0.7, 1.2),
        (stranger, 0.15, 0.3, 0.9),
        (rim, 0.15, 0.9, 1.6),
    ):
        ground = torch.lerp(ground, level * uniform(rgb, least, most), shape * chance(rgb, share))
    thick = step(blur(mask, rgb.shape[3] / 24) - 0.45, 6)
    shape = torch.where(chance(rgb, 0.35), mask * thick, mask)
    surface = level + rise * uniform(rgb, -0.05, 0.8).clamp(min=0) * body(rgb, mask)
    return torch.lerp(ground, torch.where(chance(rgb, 0.8), torch.maximum(surface, ground + 0.02), surface), shape)
