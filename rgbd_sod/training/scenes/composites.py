"""Scenes that only depth can settle, and scenes with no object. Each returns photo, nearness and mask."""

import math

import torch
from torch import Tensor

from .fields import axes, blur, bounds, chance, clouds, log_uniform, look_up, step, turned, uniform, whole
from .relief import backdrop, body

Scene = tuple[Tensor, Tensor, Tensor]
MOST_COPIES = 8
# With the front object at 1 and the background near 0, what counts is nearer than NEAR, and the rest behind FAR.
NEAR, FAR = 0.94, 0.82


class Cutouts:
    """Each photo's object, to paste elsewhere."""

    def __init__(self, rgb: Tensor, mask: Tensor) -> None:
        self.planes = torch.cat([rgb, mask, body(rgb, mask)], dim=1)
        self.blurred = blur(self.planes, 2.5)  # against aliasing
        self.x, self.y, self.width, self.height = bounds(mask)
        self.radius = torch.maximum(self.width, self.height)

    def pasted(self, centre: tuple[Tensor, Tensor], scale: Tensor, angle: Tensor, squash: Tensor | float = 1) -> Tensor:
        """Return colour, opacity and relief (B,5,H,W), mirrored half the time."""
        x, y = turned(self.planes, centre, angle)
        x = x * torch.where(chance(x, 0.5), -1, 1) / squash
        return look_up(torch.where(scale < 0.4, self.blurred, self.planes), x / scale + self.x, y / scale + self.y)


def _paint(like: Tensor) -> Tensor:
    colour = uniform(like, 0, 1, channels=3)
    vivid = (3 * (colour - colour.mean(1, keepdim=True)) + uniform(like, 0.3, 0.8)).clamp(0, 1)
    return torch.where(chance(like, 0.45), vivid, torch.lerp(uniform(like, 0.05, 1), colour, uniform(like, 0, 0.5)))


def bare_surface(rgb: Tensor, mask: Tensor) -> Tensor:
    """An object-free corner of the photo, enlarged or tiled; or else paint, plain or patterned."""
    corner = torch.cat([rgb, mask], dim=1).flip(2, 3)
    corner = torch.where(chance(rgb, 0.4), corner.flip(2), corner)[..., : rgb.shape[2] // 4, : rgb.shape[3] // 4]
    x, y = turned(rgb, (0, 0), uniform(rgb, -1, 1) ** 3 * math.pi)
    repeats = log_uniform(rgb, 1, 5)
    texture = look_up(corner[:, :3], x * repeats, y * repeats, "reflection")
    rows = y * log_uniform(rgb, 2, 14)
    joints = torch.maximum((rows % 1 - 0.5).abs(), ((x * log_uniform(rgb, 0.5, 8) + rows.floor() / 2) % 1 - 0.5).abs())
    pattern = step(joints - uniform(rgb, 0.4, 0.48), 30) * uniform(rgb, -0.5, 0.5) * chance(rgb, 0.25)
    grain = (clouds(rgb, whole(12, 90), "bicubic") - 0.5) * uniform(rgb, 0, 0.9) ** 4
    painted = _paint(rgb) * (1 + uniform(rgb, 0, 0.4) * (clouds(rgb, 3) - 0.5)) + pattern + grain
    usable = (corner[:, 3:].amax((2, 3), keepdim=True) < 0.1) & chance(rgb, 0.6)
    return torch.where(usable, texture, painted + 0.03 * uniform(rgb, 0, 1) ** 2 * torch.randn_like(rgb)).clamp(0, 1)


def _plane(like: Tensor) -> Tensor:
    x, y = axes(like)
    return y * uniform(like, -0.15, 0.5) + x * uniform(like, -0.6, 0.6) ** 3


def _with_floor(ground: Tensor) -> Tensor:
    """Often add a floor, which at the picture's foot may be nearer than anything on it."""
    (_, y), horizon = axes(ground), uniform(ground, -0.6, 0.75)
    floor = (y - horizon).clamp(min=0) / (1 - horizon) * uniform(ground, 0.3, 1.8) * chance(ground, 0.45)
    return torch.where(chance(ground, 0.5), ground + floor, torch.maximum(ground, floor))


def empty(rgb: Tensor, mask: Tensor, *_: Tensor) -> Scene:
    """Saliency data sets have no such pictures. A wall's depth is a slope or, once stretched, sensor noise."""
    depth = _plane(rgb) + uniform(rgb, 0, 1) ** 6 * torch.randn_like(mask)
    return bare_surface(rgb, mask), depth * chance(rgb, 0.6), torch.zeros_like(mask)


def crowd(rgb: Tensor, mask: Tensor, other_rgb: Tensor, other_mask: Tensor) -> Scene:
    """Look-alikes at several distances. The nearest count, and neither size nor place says which they are."""
    own, other = Cutouts(rgb, mask), Cutouts(other_rgb, other_mask)
    at_home, on_photo = chance(rgb, 0.25), chance(rgb, 0.5)
    photo = torch.where(at_home, rgb, torch.where(on_photo, other_rgb, bare_surface(other_rgb, other_mask)))
    shaped = chance(rgb, 0.75)  # the rest are flat cards before a flat wall
    ground = backdrop(photo) * uniform(rgb, -0.03, 0.55).clamp(min=0) * shaped
    depth = _with_floor(ground)
    depth = torch.lerp(depth, uniform(rgb, 0.1, 0.6), other_mask * (on_photo & ~at_home & chance(rgb, 0.5)))

    count = (2 + (MOST_COPIES - 1) * uniform(rgb, 0, 1) ** 2).floor()
    numbers = torch.arange(MOST_COPIES, device=rgb.device).view(1, -1, 1, 1)
    slots = (uniform(rgb, 0, 1, MOST_COPIES) + (numbers >= count)).argsort(1).argsort(1)
    wanted = (numbers == 0) | (uniform(rgb, 0, 1, MOST_COPIES) < 0.08) | chance(rgb, 0.1)
    behind = torch.where(chance(rgb, 0.3), uniform(rgb, 0, 1), uniform(rgb, 0, 1, MOST_COPIES))
    behind = FAR - (FAR - 0.1) * behind**1.4
    nearness = torch.where(wanted, uniform(rgb, NEAR, 1, MOST_COPIES), behind) * (numbers < count)
    nearness = nearness.sort(1, descending=True).values
    in_row, row_y = chance(rgb, 0.55) & ~at_home, uniform(rgb, -0.3, 0.4)
    usual, relief = log_uniform(rgb, 0.2, 0.65), uniform(rgb, -0.03, 0.12).clamp(min=0) * shaped
    variety, alike, result = uniform(rgb, -0.4, 1).clamp(min=0), chance(rgb, 0.65), torch.zeros_like(mask)
    for index in reversed(range(MOST_COPIES)):
        near, slot = nearness[:, index, None], slots[:, index, None]
        centre = (
            torch.where(
                in_row, (2 * slot + 1) / count - 1 + uniform(rgb, -0.2, 0.2) / count, uniform(rgb, -0.75, 0.75)
            ),
            torch.where(in_row, row_y + variety * uniform(rgb, -0.3, 0.3), uniform(rgb, -0.6, 0.6)),
        )
        size = 1 + variety * (uniform(rgb, -0.5, 0.3) if index else uniform(rgb, -0.2, 0.2))
        layers = []
        for cutouts in (own, other):
            fitting = torch.minimum((0.7 + usual) / count / cutouts.width, 0.8 / cutouts.height)
            scale = torch.where(in_row, fitting, torch.where(at_home, 0.85 * own.radius, usual) / cutouts.radius)
            layers.append(cutouts.pasted(centre, scale * size, variety * uniform(rgb, -0.25, 0.25)))
        if index:
            layer = torch.where(alike | chance(rgb, 0.4), layers[0], layers[1])
        else:
            layer = torch.where(at_home, own.planes, layers[0])
        opacity = layer[:, 3:4] * (near > 0)
        photo = torch.lerp(photo, layer[:, :3], opacity)
        depth = torch.lerp(depth, torch.maximum(near + relief * layer[:, 4:], ground + 0.04), opacity)
        result = torch.lerp(result, (near >= NEAR).float(), opacity)
    return photo, depth, result


def _fitted(planes: Tensor, centre: Tensor, half_width: Tensor) -> Tensor:
    """Move and shrink a photo and its mask until the object fills a column, keeping its foot where it is."""
    (x, y), (own_x, own_y, width, height) = axes(planes), bounds(planes[:, 3:])
    scale, foot = (half_width * uniform(planes, 0.6, 1.05) / width).clamp(max=1.3), own_y + height
    tall = torch.minimum(scale * uniform(planes, 1, 1.6), (foot + 1) / (2 * height))
    x, y = (x - centre) / scale + own_x, (y - foot) / tall + foot
    haze = torch.cat([blur(planes[:, :3], planes.shape[3] / 5), torch.zeros_like(planes[:, 3:])], dim=1)
    return look_up(planes - haze, x, y) + look_up(haze, x, y, "border")


def bystander(rgb: Tensor, mask: Tensor, other_rgb: Tensor, other_mask: Tensor) -> Scene:
    """Two objects side by side, each in its own surroundings. Mostly one stands behind, and doesn't count.

    From cut-outs alone, a network learns to heed depth only where something was pasted.
    """
    (x, _), own = axes(rgb), torch.cat([rgb, mask], dim=1)
    other = torch.where(chance(rgb, 0.35), own.flip(3), torch.cat([other_rgb, other_mask], dim=1))
    seam = uniform(rgb, -0.25, 0.25)
    left, right = _fitted(own, (seam - 1) / 2, (seam + 1) / 2), _fitted(other, (seam + 1) / 2, (1 - seam) / 2)
    share = torch.maximum(step(x - seam + 0.3 * (clouds(rgb, 5) - 0.5), 5) * (1 - left[:, 3:]), right[:, 3:])
    joined = torch.cat([torch.lerp(left, right, share)[:, :3], left[:, 3:] * (1 - right[:, 3:]), right[:, 3:]], dim=1)
    # A photo that already has objects on both sides of an empty column is better as it is.
    columns = mask.sum(2, keepdim=True)
    before = columns.cumsum(3) / columns.sum(3, keepdim=True).clamp(min=1)
    beyond = ((columns < 0.5) & (before > 0.15) & (before < 0.85)).cumsum(3) > 0
    joined = torch.where(beyond[..., -1:], torch.cat([rgb, mask * ~beyond, mask * beyond], dim=1), joined)

    photo, first, second = joined.split([3, 1, 1], dim=1)
    swap = chance(rgb, 0.5) & (second.amax((2, 3), keepdim=True) > 0.5)
    front, back, both = torch.where(swap, second, first), torch.where(swap, first, second), chance(rgb, 0.2)
    ground = backdrop(photo) * uniform(rgb, 0.05, 0.5)
    behind = torch.where(both, uniform(rgb, NEAR, 1), FAR - 0.6 * uniform(rgb, 0, 1) ** 1.4)
    depth, relief = _with_floor(ground), uniform(rgb, 0.02, 0.15)
    for shape, nearness in ((back, behind), (front, 1)):
        depth = torch.lerp(depth, torch.maximum(nearness * (1 + relief * body(photo, shape)), ground + 0.02), shape)
    return photo.clamp(0, 1), depth, (front + back * both).clamp(max=1)


def table(rgb: Tensor, mask: Tensor, other_rgb: Tensor, other_mask: Tensor) -> Scene:
    """Small things on a large mat or board, with flat pictures and a gripper or a hand at the edge as decoys."""
    own, other = Cutouts(rgb, mask), Cutouts(other_rgb, other_mask)
    x, y = turned(rgb, (uniform(rgb, -0.15, 0.15), uniform(rgb, -0.15, 0.15)), uniform(rgb, -0.8, 0.8) ** 3)
    across = x.abs() / (uniform(rgb, 0.6, 1.1) + uniform(rgb, 0, 0.2) * y)
    mat = step(1 - torch.maximum(across, y.abs() / uniform(rgb, 0.55, 1.1)), rgb.shape[3] / 3)
    clutter = other_rgb.roll((rgb.shape[2] // 2, rgb.shape[3] // 2), (2, 3)).flip(2) * uniform(rgb, 0.3, 1)
    around = torch.where(chance(rgb, 0.6), clutter, bare_surface(other_rgb, other_mask))
    cover = torch.where(chance(rgb, 0.5), _paint(rgb) * (0.9 + 0.15 * clouds(rgb, 3)), bare_surface(rgb, mask))
    photo, result = torch.lerp(around, cover, mat), torch.zeros_like(mask)
    depth = surface = _plane(rgb) - (1 - mat) * uniform(rgb, -0.8, 1).clamp(min=0) * (0.3 + backdrop(around))
    height = log_uniform(rgb, 0.04, 0.6)
    for cutouts, kind, share in (
        (other, "picture", 0.25),
        (other, "gripper", 0.4),
        (other, "gripper", 0.3),
        (other, "thing", 0.2),
        (own, "thing", 0.15),
        (own, "thing", 1.0),
    ):
        centre, radius = (uniform(rgb, -0.45, 0.45), uniform(rgb, -0.45, 0.45)), log_uniform(rgb, 0.08, 0.33)
        if kind == "gripper":
            centre, radius = (uniform(rgb, -1, 1), uniform(rgb, 0.95, 1.2)), uniform(rgb, 0.3, 0.6)
        angle, squash = uniform(rgb, -1, 1) ** 3 * math.pi, uniform(rgb, 0.3, 1.8).clamp(max=1)
        layer = cutouts.pasted(centre, radius / cutouts.radius, angle, squash)
        colour, opacity = layer[:, :3], layer[:, 3:4] * chance(rgb, share)
        colour = torch.where(chance(rgb, 0.35), _paint(rgb) * (0.5 + colour.mean(1, keepdim=True)), colour)
        if kind != "picture":
            photo = photo * (1 - uniform(rgb, 0, 0.4) * blur(opacity, 5).roll((2, whole(-2, 2)), (2, 3)))
            rise = uniform(rgb, 0.2, 1) if kind == "gripper" else height * uniform(rgb, 0.8, 1.2)
            depth = torch.lerp(depth, surface + rise * (1 + 0.4 * layer[:, 4:]), opacity)
        photo = torch.lerp(photo, colour, opacity)
        result = torch.lerp(result, torch.full_like(result, kind == "thing"), opacity)
    return photo.clamp(0, 1), depth, result
