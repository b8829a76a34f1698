"""How much of each kind of sample goes into a batch."""

from collections.abc import Callable

import torch
from torch import Tensor

from . import camera, composites
from .fields import chance, uniform
from .relief import made_up_depth

COMPOSITES: tuple[tuple[Callable[..., composites.Scene], float], ...] = (
    (composites.crowd, 0.11),
    (composites.bystander, 0.11),
    (composites.table, 0.05),
    (composites.empty, 0.03),
)
# A photo is spoiled more often when real depth can stand in for it.
REAL_DEPTH_WEIGHT = 3.0
# The shares of plain samples with no depth and with another image's: where the depth is real, and where it is made up.
NO_DEPTH, WRONG_DEPTH = (0.08, 0.3), (0.15, 0.12)


def robust_mix(rgb: Tensor, depth: Tensor, mask: Tensor, spoil_share: float) -> tuple[Tensor, Tensor, Tensor]:
    """Return a shuffled batch as cameras might have given it, drawing from torch's generators.

    Each result is made from the sample in its place, with parts of its neighbour.
    """
    real = depth.amax((2, 3), keepdim=True) > 0
    spoiled = chance(rgb, spoil_share * torch.where(real, REAL_DEPTH_WEIGHT, 1))
    others = rgb.roll(1, 0).flip(3), mask.roll(1, 0).flip(3)
    photo, nearness, target, plain = rgb.clone(), made_up_depth(rgb, mask), mask.clone(), torch.ones_like(real)

    shares = torch.tensor([*(share for _, share in COMPOSITES), 1 - sum(share for _, share in COMPOSITES)])
    counts, start = torch.multinomial(shares, len(rgb), replacement=True).bincount(minlength=len(shares)).tolist(), 0
    for (compose, _), count in zip(COMPOSITES, counts, strict=False):
        part, start = slice(start, start + count), start + count
        if count:
            has_object = mask[part].amax((2, 3), keepdim=True) > 0.5
            scene = compose(rgb[part], mask[part], others[0][part], others[1][part])
            for whole, made in zip((photo, nearness, target), scene, strict=True):
                whole[part] = torch.where(has_object, made, whole[part])
            plain[part] = ~has_object

    sensed = camera.as_read(torch.where(real & plain, depth, camera.as_sensed(nearness)))
    # In a spoiled photo the depth is all there is, so it is seldom missing and never wrong.
    draw, none, wrong = uniform(rgb, 0, 1), torch.where(real | spoiled, *NO_DEPTH), torch.where(real, *WRONG_DEPTH)
    stranger = torch.where(chance(rgb, 0.7 * (len(rgb) > 1)), sensed.roll(1, 0), sensed.flip(2, 3))
    sensed = torch.where(plain & ~spoiled & (draw > 1 - wrong), stranger, sensed)
    sensed = sensed * ~(plain & (draw < none)) * (nearness.abs().amax((2, 3), keepdim=True) > 0)
    seen, chosen = camera.retint(photo), spoiled.flatten()
    if chosen.any():
        seen[chosen] = camera.spoil(photo[chosen], target[chosen])
    return seen, sensed.clamp(0, 1), target
