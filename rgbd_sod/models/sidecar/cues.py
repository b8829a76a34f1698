"""Fixed image processing in front of the sidecar models."""

import torch
import torch.nn.functional as F
from torch import Tensor

# The brightest patch of a photo that needs no help, and of one that needs all of it.
LIT, DARK = 0.2, 0.1


def _blur(x: Tensor, size: int) -> Tensor:
    return F.avg_pool2d(x, size, 1, size // 2, count_include_pad=False)


def _mean(x: Tensor) -> Tensor:
    return x.mean((1, 2, 3), keepdim=True)


def depth_cues(depth: Tensor) -> Tensor:
    """Return B,3,H/2,W/2: nearness, local relief and edge strength. Inverting the depth changes none of them."""
    depth = F.avg_pool2d(depth, 2)
    centred = depth - _mean(depth)
    rows, columns = (
        torch.linspace(-1, 1, length, device=depth.device, dtype=depth.dtype) for length in depth.shape[2:]
    )
    # The floor and the subject are near: whichever sign makes the bottom and the middle larger means "near".
    likely_near = rows[:, None] - rows[:, None] ** 2 - columns**2
    nearness = centred * torch.tanh(200 * _mean(centred * likely_near))
    surroundings = F.interpolate(F.avg_pool2d(nearness, 8, ceil_mode=True), depth.shape[2:], mode="bilinear")
    edges = (centred - _blur(centred, 3)).abs()
    return torch.cat([3 * nearness, torch.tanh(12 * (nearness - surroundings)), torch.tanh(40 * edges)], dim=1)


def relight(rgb: Tensor, cues: Tensor, tint: bool) -> tuple[Tensor, Tensor]:
    """Return the photo, untouched unless it is nearly black, and its darkness (B,1,1,1 in [0, 1]).

    A dark photo is denoised, amplified and shaded with the depth, so that the pretrained backbone sees the
    scene's shapes, which a small depth branch could never recognise as well. With `tint`, near things also turn
    red and far ones blue: shading alone can't be told from the photo's own light and dark.
    """
    small = F.avg_pool2d(rgb, 2)
    peak = F.avg_pool2d(small, 4).amax((1, 2, 3), keepdim=True)
    darkness = ((LIT - peak) / (LIT - DARK)).clamp(0, 1)
    small = small - _mean(small)
    # Noise hides colour sooner than brightness, so colour is averaged over a wider patch.
    brightness = small.mean(1, keepdim=True)
    colour = F.interpolate(F.avg_pool2d(small - brightness, 2), small.shape[2:], mode="bilinear")
    small = (brightness + _blur(brightness, 3)) / 2 + colour
    contrast = (_mean(small * small) + 1e-6).sqrt()
    shading = 0.08 * cues[:, :1] + 0.08 * cues[:, 1:2] - 0.15 * cues[:, 2:]
    if tint:
        warmth = 0.12 * cues[:, :1] + 0.1 * cues[:, 1:2]
        shading = torch.cat([shading + warmth, shading, shading - warmth], dim=1)
        small = small - 0.3 * colour  # mostly noise, which would pass for depth
    lit = F.interpolate(0.47 + 0.2 * (small / contrast) + shading, rgb.shape[2:], mode="bilinear")
    return rgb + darkness * (lit - rgb), darkness
