"""Print how a model's S-measure holds up when the depth or the photo is spoiled."""

import argparse

import numpy as np
from PIL import Image
from skimage import data

import rgbd_sod
from rgbd_sod._utils.processes import choose_device
from rgbd_sod.data.depth import find_holes
from rgbd_sod.data.folders import find_samples
from rgbd_sod.data.masks import read_mask, resize_map, to_grey


def darken(photo, rng):
    return np.rint(photo * 0.03 + rng.normal(0, 8, photo.shape)).clip(0, 255).astype(np.uint8)


def invert(depth):
    if depth.dtype == np.uint8:
        return 255 - depth
    holes = find_holes(depth)
    return np.where(holes, np.nan, float(depth[~holes].max()) + float(depth[~holes].min()) - depth)


def cut_holes(depth, rng):
    """Drop a fifth of the readings, in patches."""
    patches = resize_map(rng.random((24, 32), np.float32), depth.shape)
    return np.where(patches < np.quantile(patches, 0.2), np.nan, depth)


CONDITIONS = {
    "Real depth": lambda pair, other, rng: (pair.photo, pair.depth),
    "No depth": lambda pair, other, rng: (pair.photo, None),
    "Inverted": lambda pair, other, rng: (pair.photo, invert(pair.depth)),
    "Holes": lambda pair, other, rng: (pair.photo, cut_holes(pair.depth, rng)),
    "Another's depth": lambda pair, other, rng: (pair.photo, other.depth),
    "Dark": lambda pair, other, rng: (darken(pair.photo, rng), pair.depth),
    "Dark, no depth": lambda pair, other, rng: (darken(pair.photo, rng), None),
}


def s_measures(predictor, samples):
    totals = {name: rgbd_sod.SaliencyMetrics(weighted_f=False) for name in CONDITIONS}
    for index, sample in enumerate(samples):
        pair, other = (rgbd_sod.read_pair(s.photo, s.depth) for s in (sample, samples[index - len(samples) // 2]))
        if other.depth.shape != pair.depth.shape:
            depth = Image.fromarray(other.depth).resize(pair.depth.shape[::-1], Image.Resampling.NEAREST)
            other = rgbd_sod.read_pair(pair.photo, np.asarray(depth))
        mask = read_mask(sample.mask, pair.stored_photo)
        for name, spoil in CONDITIONS.items():
            saliency = predictor(*spoil(pair, other, np.random.default_rng(index)))
            totals[name].update(resize_map(to_grey(saliency), mask.shape), mask)
    return [total.compute().s_measure for total in totals.values()]


def blank_wall(predictor):
    """The largest mean probability over walls of several colours, with sloping noisy depth or none."""
    rng, slope = np.random.default_rng(0), np.linspace(0, 1, 640)
    means = []
    for colour in ((235, 235, 230), (128, 128, 128), (190, 170, 130), (60, 90, 140)):
        photo = (colour + 15 * slope[:, None] + rng.normal(0, 3, (480, 640, 3))).clip(0, 255).astype(np.uint8)
        depth = (2000 + 200 * slope + rng.normal(0, 5, (480, 640))).astype(np.uint16)
        means += [predictor(photo, depth).mean(), predictor(photo).mean()]
    return max(means)


def bare_texture(predictor):
    """The largest mean probability over real photos of brick, grass and gravel, with sloping depth or none."""
    slope = np.linspace(3, 2, 512)[:, None] * np.ones(512)
    photos = (data.brick(), data.grass(), data.gravel())
    return max(predictor(photo, depth).mean() for photo in photos for depth in (slope, None))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a data set with depth and masks")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--every", type=int, default=1, help="use every Nth image")
    arguments = parser.parse_args()
    samples = find_samples(arguments.data)[:: arguments.every]
    if samples[0].depth is None:
        parser.error(f"{arguments.data} has no depth")
    columns = ["Model", "Images", *CONDITIONS, "Blank wall", "Bare texture"]
    print("|", " | ".join(columns), "|\n" + "| --- " * len(columns) + "|")
    for name in arguments.models:
        predictor = rgbd_sod.Predictor(rgbd_sod.create_model(name), device=choose_device(), precision="fp32")
        values = (*s_measures(predictor, samples), blank_wall(predictor), bare_texture(predictor))
        cells = [f"{value:.3f}" for value in values]
        print(f"| `{name}` | {len(samples)} |", " | ".join(cells), "|", flush=True)
