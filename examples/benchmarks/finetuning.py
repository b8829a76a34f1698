"""Print what default fine-tuning gains from more and more images of a new kind: dark, with holes in 8-bit depth."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from robustness import cut_holes, darken, eight_bit

import rgbd_sod
from rgbd_sod.data.folders import find_samples
from rgbd_sod.data.sample import Sample

TEST_IMAGES = 40

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", help="a data set with depth and masks, which the model has not trained on")
parser.add_argument("--model", default="sidecar_mnv3.duts_nlpr_v2", help="weights to which such images are new")
parser.add_argument("--counts", type=int, nargs="+", default=[10, 30, 60])
arguments, rng = parser.parse_args(), np.random.default_rng(0)

with tempfile.TemporaryDirectory() as folder:
    found, samples = find_samples(arguments.data), []
    for index in rng.permutation(len(found))[: TEST_IMAGES + max(arguments.counts)]:
        sample, photo, depth = found[index], Path(folder, f"{index}.bmp"), Path(folder, f"{index}_depth.bmp")
        pair = rgbd_sod.read_pair(sample.photo, sample.depth)
        Image.fromarray(darken(pair.photo, rng)).save(photo)
        Image.fromarray(eight_bit(cut_holes(pair.depth, rng), 1, 255)).save(depth)
        samples.append(Sample(sample.name, photo, depth, sample.mask))
    for count in [0, *arguments.counts]:
        model = rgbd_sod.create_model(arguments.model)
        if count:
            rgbd_sod.train(model, samples[TEST_IMAGES:][:count], Path(folder, f"run{count}"), progress=False)
        print(f"{count} images: S-measure {rgbd_sod.evaluate(model, samples[:TEST_IMAGES]).s_measure:.3f}", flush=True)
