"""Test scenes of look-alikes, of which the nearest counts. They share no code with the training scenes."""

import numpy as np
from PIL import Image

import rgbd_sod
from rgbd_sod.data.masks import read_mask

WIDTH, HEIGHT = 640, 480


def crowds(samples):
    """Yield (condition, photo, depth in millimetres, mask) for each object that lies whole within its photo."""
    for index, sample in enumerate(samples):
        mask = read_mask(sample.mask)
        if mask.mean() < 0.03 or mask[0].any() or mask[:, [0, -1]].any():
            continue
        rng = np.random.default_rng(index)
        thing = Image.fromarray(np.dstack([rgbd_sod.read_pair(sample.photo).photo, mask * np.uint8(255)]))
        behind = Image.fromarray(rgbd_sod.read_pair(samples[index - 1].photo).photo)
        photo = behind.resize((WIDTH, HEIGHT), box=(0, 0, behind.width / 3, behind.height / 3))
        copies = _paste_in_a_row(thing.crop(thing.getbbox()), photo, rng)
        first, second = rng.permutation(len(copies))[:2]
        yield "Crowd", photo, _depth(copies, first, rng), copies[first]
        yield "Crowd, another copy near", photo, _depth(copies, second, rng), copies[second]
        yield "Crowd, no depth", photo, None, copies[first]


def _paste_in_a_row(thing, photo, rng):
    """Paste three to five copies of various sizes, and return their masks."""
    count, masks = rng.integers(3, 6), []
    for place in range(count):
        scale = min(WIDTH / count / thing.width, 0.7 * HEIGHT / thing.height) * rng.uniform(0.7, 1)
        copy = thing.resize((max(1, round(thing.width * scale)), max(1, round(thing.height * scale))))
        corner = (
            round(WIDTH * (place + 0.5) / count - copy.width / 2),
            round(HEIGHT * rng.uniform(0.4, 0.62) - copy.height / 2),
        )
        photo.paste(copy, corner, copy)
        masks.append(mask := Image.new("L", photo.size))
        mask.paste(copy.getchannel("A"), corner)
    return [np.asarray(mask) > 127 for mask in masks]


def _depth(copies, near, rng):
    """A wall at 4 m that a floor may run up to, the wanted copy at 1 to 1.5 m, and the others at 2.3 to 3.2 m."""
    depth = 4000 - np.linspace(-1, 1, HEIGHT).clip(0)[:, None] * rng.uniform(0, 700) + np.zeros(WIDTH)
    for place, copy in enumerate(copies):
        depth[copy] = rng.uniform(1000, 1500) if place == near else rng.uniform(2300, 3200)
    return (depth + rng.normal(0, 8, depth.shape)).astype(np.uint16)
