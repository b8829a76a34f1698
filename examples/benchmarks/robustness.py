"""Print how a model's S-measure holds up when the depth or the photo is spoiled."""

import argparse
from itertools import tee

import numpy as np
from crowds import crowds
from PIL import Image, ImageDraw
from skimage import data

import rgbd_sod
from rgbd_sod._utils.markup import markdown_table
from rgbd_sod._utils.processes import choose_device
from rgbd_sod.data.depth import sample as resample
from rgbd_sod.data.folders import find_samples
from rgbd_sod.data.holes import find_holes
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


def with_lamps(dark, rng):
    picture = Image.fromarray(dark)
    for x, y in rng.random((3, 2)) * picture.size:
        side = rng.uniform(12, 24)
        ImageDraw.Draw(picture).ellipse((x, y, x + side, y + side), (255, 245, 220))
    return np.asarray(picture)


def with_timestamp(dark):
    picture = Image.fromarray(dark)
    ImageDraw.Draw(picture).text((12, 10), "2026-03-14 02:41:07", "white", font_size=picture.height // 22)
    return np.asarray(picture)


def eight_bit(depth, darkest, brightest):
    """Stretch the readings between two grey levels, with holes at 0."""
    low, high = np.nanquantile(depth, (0.01, 0.99))
    return np.nan_to_num(darkest + (brightest - darkest) * ((depth - low) / (high - low)).clip(0, 1)).astype(np.uint8)


def conditions(photo, depth, other_depth, rng):
    dark, holed = darken(photo, rng), cut_holes(depth, rng)
    return {
        "Real depth": (photo, depth),
        "No depth": (photo, None),
        "Inverted depth": (photo, invert(depth)),
        "Holes": (photo, holed),
        "Another image's depth": (photo, resample(other_depth, depth.shape)),
        "Dark": (dark, depth),
        "Dark, no depth": (dark, None),
        "Dark, lamps": (with_lamps(dark, rng), depth),
        "Dark, timestamp": (with_timestamp(dark), depth),
        "Dark, black level 40": (dark + np.uint8(40), depth),
        "Dark, 8-bit depth with holes": (dark, eight_bit(holed, 1, 255)),
        "Dark, `d / d.max()` with holes": (dark, np.nan_to_num(holed / np.nanmax(holed))),
        "Dark, 8-bit depth from 100 to 140": (dark, eight_bit(depth, 100, 140)),
    }


def spoiled(samples, part=slice(None)):
    """Yield (condition, photo, depth, mask)."""
    for index, sample in list(enumerate(samples))[part]:
        pair, other = (rgbd_sod.read_pair(s.photo, s.depth) for s in (sample, samples[index - len(samples) // 2]))
        mask = read_mask(sample.mask, pair.stored_photo)
        for name, inputs in conditions(pair.photo, pair.depth, other.depth, np.random.default_rng(index)).items():
            yield name, *inputs, mask


def s_measures(predictor, cases):
    totals = {}
    cases, inputs = tee(cases)
    for (name, _, _, mask), saliency in zip(cases, predictor.stream(case[1:3] for case in inputs), strict=True):
        total = totals.setdefault(name, rgbd_sod.SaliencyMetrics(weighted_f=False))
        total.update(resize_map(to_grey(saliency), mask.shape), mask)
    return {name: total.compute().s_measure for name, total in totals.items()}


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
    parser.add_argument("--crowds", metavar="DATA", help="also make crowds from this data set's objects")
    parser.add_argument("--every", type=int, default=1, help="use every Nth image")
    arguments = parser.parse_args()
    samples = find_samples(arguments.data)
    if samples[0].depth is None:
        parser.error(f"{arguments.data} has no depth")
    columns = []
    for name in arguments.models:
        predictor = rgbd_sod.Predictor(rgbd_sod.create_model(name), device=choose_device(), precision="fp32")
        column = s_measures(predictor, spoiled(samples, np.s_[:: arguments.every]))
        if arguments.crowds:
            column |= s_measures(predictor, crowds(find_samples(arguments.crowds)[:: arguments.every]))
        columns.append(column | {"Blank wall": blank_wall(predictor), "Bare texture": bare_texture(predictor)})
    rows = [[condition, *(f"{column[condition]:.3f}" for column in columns)] for condition in columns[0]]
    print(markdown_table(["Condition", *(f"`{name}`" for name in arguments.models)], rows))
