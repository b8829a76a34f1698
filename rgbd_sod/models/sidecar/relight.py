"""Make a nearly black photo into one that a pretrained backbone can read."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..base import has_values
from .cues import blur, enlarge, mean, ramp


def relight(rgb: Tensor, cues: Tensor, tint: bool, robust: bool) -> tuple[Tensor, Tensor]:
    """Return the photo, untouched unless it is nearly black, and its darkness (B,1,1,1 in [0, 1]).

    A dark photo is denoised, amplified and shaded with the depth, so that the pretrained backbone sees the
    scene's shapes, which a small depth branch could never recognise as well. With `tint`, near things also turn
    red and far ones blue: shading alone can't be told from the photo's own light and dark. With `robust`,
    darkness is judged by most of the photo and not by its brightest patch, and lights are left as they are.
    """
    patches = F.avg_pool2d(rgb, 8).amax(1, keepdim=True)
    if robust:
        level = mean(torch.minimum(patches, mean(patches) + 0.02))
        lit_share = mean(ramp(patches - level, 0.04, 0.1))
        darkness = ramp(lit_share, 0.14, 0.07) * ramp(level, 0.32, 0.25)
    else:
        darkness = ramp(patches.amax((2, 3), keepdim=True), 0.2, 0.1)
    # The rest is a tenth of a small model's time. A GPU would have to wait for this test, and a graph can't hold it.
    if rgb.is_cpu and not torch.compiler.is_compiling() and has_values(darkness) and not darkness.any():
        return rgb, darkness
    small = F.avg_pool2d(rgb, 2)
    if robust:
        unlit = ramp(small.amax(1, keepdim=True) - level, 0.16, 0.08)
        small = (small - mean(small * unlit) / (mean(unlit) + 1e-4)) * unlit
    else:
        unlit, small = torch.ones_like(small[:, :1]), small - mean(small)
    # Noise hides colour sooner than brightness, so colour is averaged over a wider patch.
    brightness = small.mean(1, keepdim=True)
    colour = enlarge(F.avg_pool2d(small - brightness, 2), small)
    small = (brightness + blur(brightness, 3)) / 2 + colour
    contrast = 1.25 * mean(small.abs()) + 1e-3 if robust else (mean(small * small) + 1e-6).sqrt()
    shading = 0.08 * cues[:, :1] + 0.08 * cues[:, 1:2] - 0.15 * cues[:, 2:3]
    if tint:
        warmth = 0.12 * cues[:, :1] + 0.1 * cues[:, 1:2]
        shading = torch.cat([shading + warmth, shading, shading - warmth], dim=1)
        small = small - 0.3 * colour  # mostly noise, which would pass for depth
    lit = small * (0.2 / contrast) + (0.47 + shading)
    weight = darkness * unlit
    return rgb * enlarge(1 - weight, rgb) + enlarge(weight * (lit.clamp(-0.3, 1.3) if robust else lit), rgb), darkness
