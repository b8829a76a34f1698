"""Random numbers and shapes for a batch of images, B,C,H,W. Coordinates run from -1 to 1."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

Number = Tensor | float


def uniform(like: Tensor, low: float, high: float, channels: int = 1) -> Tensor:
    """A number for each image, B,channels,1,1."""
    return like.new_empty(len(like), channels, 1, 1).uniform_(low, high)


def log_uniform(like: Tensor, low: float, high: float) -> Tensor:
    return uniform(like, math.log(low), math.log(high)).exp()


def chance(like: Tensor, probability: Number) -> Tensor:
    return uniform(like, 0, 1) < probability


def whole(low: int, high: int) -> int:
    """One number for the whole batch, drawn on the CPU so that nothing waits for a GPU."""
    return int(torch.randint(low, high + 1, ()))


def axes(like: Tensor) -> tuple[Tensor, Tensor]:
    """Return x (W) and y (H,1) at the pixels' centres."""
    y, x = ((2 * torch.arange(side, device=like.device) + 1) / side - 1 for side in like.shape[2:])
    return x, y[:, None]


def clouds(like: Tensor, cells: int, mode: str = "bilinear", channels: int = 1) -> Tensor:
    return F.interpolate(like.new_empty(len(like), channels, cells, cells).uniform_(), like.shape[2:], mode=mode)


def blur(x: Tensor, factor: float, mode: str = "bilinear") -> Tensor:
    small = F.adaptive_avg_pool2d(x, (max(2, round(x.shape[2] / factor)), max(2, round(x.shape[3] / factor))))
    return F.interpolate(small, x.shape[2:], mode=mode)


def step(x: Tensor, sharpness: Number) -> Tensor:
    """From 0 to 1 as x passes 0."""
    return (x * sharpness + 0.5).clamp(0, 1)


def unit_range(x: Tensor) -> Tensor:
    low, high = x.amin((2, 3), keepdim=True), x.amax((2, 3), keepdim=True)
    return (x - low) / (high - low + 1e-6)


def bounds(mask: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The centre (x, y), half width and half height of the box around each mask."""
    x, y = axes(mask)
    spans = []
    for coordinate, occupied in ((x, mask.amax(2, keepdim=True) > 0.5), (y, mask.amax(3, keepdim=True) > 0.5)):
        low, high = (sign * torch.where(occupied, sign * coordinate, -1).amax((2, 3), keepdim=True) for sign in (-1, 1))
        spans.append(((low + high) / 2, ((high - low) / 2).clamp(min=0.05)))
    return spans[0][0], spans[1][0], spans[0][1], spans[1][1]


def turned(like: Tensor, centre: tuple[Number, Number], angle: Tensor) -> tuple[Tensor, Tensor]:
    """Each pixel's coordinates about a centre, along turned axes."""
    x, y = (axis - middle for axis, middle in zip(axes(like), centre, strict=True))
    return x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()


def look_up(planes: Tensor, x: Tensor, y: Tensor, padding: str = "zeros") -> Tensor:
    grid = torch.stack(torch.broadcast_tensors(x, y), dim=4)[:, 0]
    return F.grid_sample(planes, grid, padding_mode=padding, align_corners=False)


def photo_region(rgb: Tensor) -> Tensor:
    """A patch of one colour around a random point, so that a step in depth can follow the photo's own edges."""
    small = F.adaptive_avg_pool2d(rgb, (rgb.shape[2] // 4, rgb.shape[3] // 4))
    (x, y), seed_x, seed_y = axes(small), uniform(rgb, -1, 1), uniform(rgb, -1, 1)
    difference = (small - look_up(small, seed_x, seed_y, "border")).abs().mean(1, keepdim=True)
    distance = ((x - seed_x) ** 2 + (y - seed_y) ** 2) / uniform(rgb, 0.4, 1.5) ** 2
    inside = blur(step(1 - difference / uniform(rgb, 0.08, 0.25) - distance, 6), 2)
    return step(F.interpolate(inside, rgb.shape[2:], mode="bilinear") - 0.5, 4)
