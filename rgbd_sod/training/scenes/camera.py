"""Photos and depth as cameras really give them."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ...data.depth import READINGS_SHARE, ROBUST_ENDS
from .fields import axes, blur, chance, clouds, log_uniform, look_up, step, uniform, unit_range, whole


def as_sensed(nearness: Tensor) -> Tensor:
    """Give made-up depth a sensor's faults: edges off the photo's, blur, blotches, noise and a range limit.

    Some is left exact, as a simulator's is.
    """
    (x, y), side = axes(nearness), nearness.shape[3]
    warp = (clouds(nearness, whole(5, 24), channels=2) - 0.5) * uniform(nearness, -0.02, 0.06).clamp(min=0)
    warp = warp + uniform(nearness, -0.02, 0.02, channels=2) * chance(nearness, 0.5)
    depth = unit_range(look_up(nearness, x + warp[:, :1], y + warp[:, 1:], "border"))
    for cells, mode, share in (
        (whole(80, 160), "nearest", 0.25),
        (whole(70, 150), "bilinear", 0.4),
        (40, "bilinear", 0.12),
    ):
        depth = torch.where(chance(depth, share), blur(depth, max(1, side / cells), mode), depth)
    blotches = step(clouds(depth, whole(5, 16), "bicubic") - 0.85, 8) * uniform(depth, -0.4, 0.4)
    depth = depth + chance(depth, 0.3) * (blotches + uniform(depth, 0, 0.15) * clouds(depth, whole(8, 40)))
    depth = unit_range(depth + uniform(depth, -0.015, 0.015).clamp(min=0) * torch.randn_like(depth))
    depth = depth ** log_uniform(depth, 0.6, 1.6)
    limit = uniform(depth, 0.05, 0.4)
    limited = (depth > limit) * (1 - READINGS_SHARE * (1 - depth) / (1 - limit))
    depth = torch.where(chance(depth, 0.1), limited, depth)
    return torch.where(chance(depth, 0.08), unit_range(nearness), depth)


def as_read(depth: Tensor) -> Tensor:
    """Either way up, and with holes: filled and stretched as a measurement is, or left in 8 bits of any range."""
    depth = torch.where(chance(depth, 0.5), 1 - depth, depth)
    holes = _holes(depth)
    known = 1.001 - holes
    nearby = blur(known * depth, depth.shape[3] / 20, "nearest") / blur(known, depth.shape[3] / 20, "nearest")
    filled = torch.where(holes > 0.5, nearby, depth)
    ordered = filled[..., ::3, ::3].flatten(1).sort().values
    low, high = (ordered[:, round(end * (ordered.shape[1] - 1))].view(-1, 1, 1, 1) for end in ROBUST_ENDS)
    measured = ((filled - low) / (high - low + 1e-6)).clamp(0, 1)

    span = torch.where(chance(depth, 0.4), 1, log_uniform(depth, 0.07, 1))
    grey = ((span * depth + (1 - span) * uniform(depth, 0, 1.4).clamp(max=1)) * 255).round() / 255
    grey = torch.lerp(grey, chance(depth, 0.1).float(), holes)
    return torch.where(chance(depth, 0.55), measured, grey)


def _holes(depth: Tensor) -> Tensor:
    """Patches, blocks, speckle, shadows beside edges and a strip down one side, softened as by a resize."""
    x, _ = axes(depth)
    holes = torch.zeros_like(depth, dtype=torch.bool)
    for kind, share in (
        (clouds(depth, whole(6, 36)) < uniform(depth, 0.1, 0.38), 0.55),
        (clouds(depth, whole(20, 70), "nearest") < uniform(depth, 0.02, 0.2), 0.25),
        ((depth - depth.roll(whole(1, 5), 3)) * uniform(depth, -1, 1).sign() > 0.08, 0.4),
        (x * uniform(depth, -1, 1).sign() > uniform(depth, 0.82, 0.98), 0.25),
    ):
        holes |= kind & chance(depth, share)
    speckle = torch.rand_like(depth) ** log_uniform(depth, 3, 30) * chance(depth, 0.12)
    soft = torch.maximum(holes.float(), speckle)
    return torch.lerp(soft, F.avg_pool2d(soft, 3, 1, 1, count_include_pad=False), uniform(depth, 0, 1)) * chance(
        depth, 0.55
    )


def retint(rgb: Tensor) -> Tensor:
    saturation = uniform(rgb, 0.7, 1.3) * chance(rgb, 0.95)
    rgb = torch.lerp(rgb.mean(1, keepdim=True), rgb, saturation).clamp(0, 1) ** log_uniform(rgb, 0.8, 1.25)
    return (rgb * uniform(rgb, 0.75, 1.2) * uniform(rgb, 0.93, 1.07, channels=3)).clamp(0, 1)


def spoil(rgb: Tensor, mask: Tensor) -> Tensor:
    """Mostly darken; otherwise add noise, or paint the object with the scene from elsewhere in the frame."""
    noisy = rgb + uniform(rgb, 0.03, 0.15) * torch.randn_like(rgb)
    camouflaged = torch.lerp(rgb, rgb.roll(rgb.shape[3] // 2, 3), uniform(rgb, 0.4, 0.8) * blur(mask, 4))
    return torch.where(chance(rgb, 0.85), _darken(rgb), torch.where(chance(rgb, 0.5), noisy, camouflaged)).clamp(0, 1)


def _darken(rgb: Tensor) -> Tensor:
    """Under-expose with sensor noise that is clipped at black, then averaged by the resize."""
    black, before_clipping = uniform(rgb, 0, 0.2) * chance(rgb, 0.35), chance(rgb, 0.5)
    gain = torch.where(chance(rgb, 0.85), log_uniform(rgb, 0.015, 0.05), log_uniform(rgb, 0.05, 0.3))
    signal, noise = rgb * gain + black * before_clipping, (11 - 9 * uniform(rgb, 0, 1) ** 1.5) / 255
    z = signal / noise
    unclipped = torch.special.ndtr(z)
    clipped_mean = signal * unclipped + noise * torch.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    # A smaller input averages more of a camera's 640 pixels.
    left_over = noise * unclipped**0.7 * (rgb.shape[3] / 640 * uniform(rgb, 0.7, 1.5)).clamp(max=1)
    dark = clipped_mean + left_over * torch.randn_like(rgb) + black * ~before_clipping
    return (torch.maximum(dark, _lights(rgb)) * 255).round() / 255


def _lights(like: Tensor) -> Tensor:
    """Lamps, some with a glow, and a line of text as a security camera stamps it."""
    (x, y), lights, lit = axes(like), torch.zeros_like(like[:, :1]), chance(like, 0.4)
    for share in (0.9, 0.4, 0.3, 0.2):
        across, down = (x - uniform(like, -1, 1)).abs(), (y - uniform(like, -1, 1)).abs() * uniform(like, 0.6, 1.3)
        distance = torch.where(chance(like, 0.5), torch.hypot(across, down), torch.maximum(across, down))
        distance = distance / log_uniform(like, 0.012, 0.08)
        glow = uniform(like, -0.4, 0.4).clamp(min=0) * torch.exp(-distance / 1.5)
        lights = torch.maximum(lights, torch.maximum(step(1 - distance, 5), glow) * (lit & chance(like, share)))
    line_y = uniform(like, 0.82, 0.95) * uniform(like, -1, 1).sign()
    line = ((x - uniform(like, -0.7, 0.7)).abs() < uniform(like, 0.12, 0.45)) & (
        (y - line_y).abs() < uniform(like, 0.02, 0.06)
    )
    text = step(clouds(like, whole(90, 180)) - uniform(like, 0.3, 0.65), 5) * (line & chance(like, 0.25))
    colour = torch.where(chance(like, 0.6), 1, uniform(like, 0.2, 1, channels=3))
    return torch.maximum(lights, text) * colour * uniform(like, 0.6, 1.4).clamp(max=1)
