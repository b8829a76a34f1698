"""The recipes' data: its splits, NLPR's model-labelled masks, and batches drawn from memory."""

import numpy as np
import torch
from consensus import Consensus

import rgbd_sod
from rgbd_sod._utils.processes import choose_device
from rgbd_sod._utils.threads import core_count, map_ahead
from rgbd_sod.data.dataset import load_sample
from rgbd_sod.data.folders import find_samples
from rgbd_sod.training.scenes.fields import axes, chance, log_uniform, look_up, uniform
from rgbd_sod.training.teacher import with_mask_paths, write_missing_masks


def split(samples, every):
    """Return (training, validation)."""
    return [sample for index, sample in enumerate(samples) if index % every], samples[::every]


class BothWays:
    """A teacher that averages its maps for a pair and for that pair's mirror image."""

    def __init__(self, name):
        self.predictor = rgbd_sod.Predictor(rgbd_sod.create_model(name), device=choose_device(), precision="fp32")

    def stream(self, pairs, stretch_depth):
        read = (rgbd_sod.read_pair(*pair, stretch_depth=stretch_depth) for pair in pairs)
        maps = self.predictor.stream((pair.photo[:, ::way], pair.depth[:, ::way]) for pair in read for way in (1, -1))
        return ((saliency + next(maps)[:, ::-1]) / 2 for saliency in maps)


class Workspace:
    def __init__(self, data, runs):
        self.data, self.runs = data, runs
        self.duts, self.duts_validation = split(find_samples(data / "DUTS-TR"), every=35)

    def nlpr(self, labels):
        """NLPR's training and validation splits, with masks from "consensus" or from the model of that name."""
        samples = find_samples(self.data / "NLPR-train", masks="ignored")
        samples = with_mask_paths(samples, self.runs / f"nlpr_by_{labels}")
        if not all(sample.mask.exists() for sample in samples):
            teacher = Consensus() if labels == "consensus" else BothWays(f"{labels}.duts_nlpr_v3")
            write_missing_masks(teacher, samples, stretch_depth=False, progress=False)
        return split(samples, every=7)


def in_memory(samples, size, device):
    """Return uint8 N,5,S,S: photo, depth and mask. Decoding them again for each step would starve a GPU."""

    def load(sample):
        planes = np.concatenate([plane.numpy() for plane in load_sample(sample, size, "none", stretch_depth=False)])
        return torch.from_numpy((planes * 255 + 0.5).astype(np.uint8))

    stored = torch.empty(len(samples), 5, size, size, dtype=torch.uint8, device=device)
    for index, planes in enumerate(map_ahead(load, samples, ahead=core_count())):
        stored[index] = planes
    return stored


def augmented(stored, size):
    """Zoom, shift, turn a little and flip a uint8 batch. Returns photo, depth and mask."""
    planes = stored / 255
    x, y = axes(planes.new_empty(1, 1, size, size))
    # Zooming out matters, since the objects in training sets are larger than those a camera meets.
    view = torch.where(chance(planes, 0.25), uniform(planes, 1, 1.7), uniform(planes, 0.78, 1))
    stretch, turn = log_uniform(planes, 0.88, 1.14), uniform(planes, -0.2, 0.2) * chance(planes, 0.3)
    shift = uniform(planes, -1, 1, channels=2) * (1 - view).abs()
    x, y = x * view * stretch * torch.where(chance(planes, 0.5), -1, 1), y * view / stretch
    x, y = x - turn * y + shift[:, :1], y + turn * x + shift[:, 1:]
    mirrored, smeared = look_up(planes, x, y, "reflection"), look_up(planes, x, y, "border")
    # A mirror that shows the object would add a second one.
    areas = [version[:, 4:].sum((2, 3), keepdim=True) for version in (mirrored, smeared)]
    return torch.where(areas[0] > 1.05 * areas[1], smeared, mirrored).split([3, 1, 1], dim=1)
