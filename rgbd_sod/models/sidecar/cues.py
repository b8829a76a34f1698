"""Fixed image processing that turns a depth map into what the sidecars look at."""

import torch
import torch.nn.functional as F
from torch import Tensor

# Any depth is brought to this deviation, which is that of a ramp from 0 to 1.
USUAL_DEVIATION = 0.28
GREY_LEVEL = 1 / 255
AT_END = 0.4999
# A missing reading keeps this weight, so that a map of nothing but 0 and 1 still has a mean.
TRACE = 1e-4


def blur(x: Tensor, size: int) -> Tensor:
    return F.avg_pool2d(x, size, 1, size // 2, count_include_pad=False)


def mean(x: Tensor) -> Tensor:
    return x.mean((1, 2, 3), keepdim=True)


def enlarge(x: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(x, like.shape[2:], mode="bilinear")


def ramp(x: Tensor, zero_at: float, one_at: float) -> Tensor:
    return ((x - zero_at) / (one_at - zero_at)).clamp(0, 1)


def depth_cues(depth: Tensor, robust: bool, extremes: bool) -> Tensor:
    """Return B,3,H/2,W/2: nearness, local relief and edge strength. Inverting the depth changes none of them.

    With `robust` they ignore the depth's range and its holes, and a fourth holds what filling the holes removed.
    With `extremes` too, fewer values pass for holes, and a fifth marks what stands out most, be it a hole or not.
    """
    small = F.avg_pool2d(depth, 2)
    centred, removed = _without_holes(small, _known(depth, extremes)) if robust else (small - mean(small), None)
    rows, columns = (
        torch.linspace(-1, 1, length, device=small.device, dtype=small.dtype) for length in small.shape[2:]
    )
    # The floor and the subject are near: whichever sign makes the bottom and the middle larger means "near".
    likely_near = rows[:, None] - rows[:, None] ** 2 - columns**2
    if removed is not None:
        likely_near = 4 * (likely_near - likely_near.mean())
    sign = torch.tanh(200 * mean((centred if removed is None else centred + 0.1 * removed) * likely_near))
    nearness = centred * sign
    surroundings = enlarge(F.avg_pool2d(nearness, 8, ceil_mode=True), small)
    edges = (centred - blur(centred, 3)).abs()
    cues = [3 * nearness, torch.tanh(12 * (nearness - surroundings)), torch.tanh(40 * edges)]
    if removed is not None:
        cues.append(3 * sign * removed)
    if extremes:
        offset = small - mean(small)
        offset = offset / (F.avg_pool2d(offset, 2).abs().amax((2, 3), keepdim=True) + 4 * GREY_LEVEL)
        cues.append((3 * sign * offset * offset.abs()).clamp(-4, 4))
    return torch.cat(cues, dim=1)


def _widened(x: Tensor) -> Tensor:
    """`max_pool2d(x, 4, 2, 1)` for even sides and values from 0 up. On one channel this is several times as fast."""
    x = F.pad(x, (1, 1, 1, 1))
    x = torch.maximum(x[:, :, ::2], x[:, :, 1::2])
    x = torch.maximum(x[:, :, :-1], x[:, :, 1:])
    x = torch.maximum(x[..., ::2], x[..., 1::2])
    return torch.maximum(x[..., :-1], x[..., 1:])


def _known(depth: Tensor, extremes: bool) -> Tensor:
    """At half the size, 0 for what may be a hole and 1 elsewhere."""
    # One pixel wider, since resizing has blended each hole's rim.
    off_centre = (depth - 0.5).abs()
    widened = _widened(off_centre)
    if not extremes:
        return (widened < 0.5 - GREY_LEVEL / 2).to(depth.dtype)
    # Stretching a measurement leaves a hundredth of it at each end, and the near one is often the subject.
    at_ends = mean((off_centre[..., ::2, ::2] >= AT_END).to(depth.dtype))
    return 1 - (widened >= AT_END) * ramp(at_ends, 0.02, 0.035)


def _without_holes(small: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """Return `small` standardised with what isn't known filled from nearby, and what that removed.

    In 8-bit depth a 0 may be a hole or the far end, so the network gets both readings.
    """
    known = known + TRACE
    share = known / mean(known)
    centred = small - mean(share * small)
    deviation = (mean(share * (16 * centred) ** 2) + (16 * GREY_LEVEL) ** 2).sqrt() / 16  # 16: fp16 would underflow
    scaled = centred * (USUAL_DEVIATION / deviation)
    sums = F.avg_pool2d(torch.cat([known * scaled, known], dim=1), 4)
    sums = sums + 0.05 * enlarge(F.avg_pool2d(sums, 4, ceil_mode=True), sums)
    nearby = enlarge(sums[:, :1] / (sums[:, 1:] + 0.002), small)
    filled = torch.lerp(nearby, scaled, known - TRACE)
    return filled.clamp(-2, 2), (scaled - filled).clamp(-1.5, 1.5)
