"""The recipes' data: its splits, NLPR's model-labelled masks, and batches drawn from memory."""

from itertools import chain

import numpy as np
import torch
import torch.nn.functional as F
from consensus import Consensus

import rgbd_sod
from rgbd_sod._utils.processes import choose_device
from rgbd_sod._utils.threads import core_count, map_ahead
from rgbd_sod.data.dataset import load_sample
from rgbd_sod.data.folders import find_samples
from rgbd_sod.data.masks import read_mask
from rgbd_sod.training.scenes.fields import axes, chance, log_uniform, look_up, uniform
from rgbd_sod.training.teacher import with_mask_paths, write_missing_masks


def split(samples, every):
    """Return (training, validation)."""
    return [sample for index, sample in enumerate(samples) if index % every], samples[::every]


class Redrawn:
    """A teacher that has `sidecar_sam2` draw the objects that the consensus chose."""

    def __init__(self, samples):
        self.device, self.masks = choose_device(), {sample.photo: sample.mask for sample in samples}
        self.model = rgbd_sod.create_model("sidecar_sam2.duts_nlpr_v3").to(self.device)

    @torch.no_grad()
    def stream(self, pairs, stretch_depth):
        for photo, depth in pairs:
            mask = read_mask(self.masks[photo])
            chosen = torch.tensor(mask).float()[None].logit(eps=1e-3)
            inputs = *rgbd_sod.preprocess(photo, depth, size=self.model.input_size), chosen
            logits = self.model.draw(*(planes[None].to(self.device) for planes in inputs))
            yield F.interpolate(logits, mask.shape, mode="bilinear")[0, 0].sigmoid().cpu().numpy()


class Workspace:
    def __init__(self, data, runs):
        self.data, self.runs = data, runs
        self.duts, self.duts_validation = split(find_samples(data / "DUTS-TR"), every=35)

    def nlpr(self, labels):
        """NLPR's training and validation splits, with masks from "consensus" or from "sidecar_sam2"."""
        samples = find_samples(self.data / "NLPR-train", masks="ignored")
        samples = with_mask_paths(samples, self.runs / f"nlpr_by_{labels}")
        if not all(sample.mask.exists() for sample in samples):
            teacher = Consensus() if labels == "consensus" else Redrawn(chain(*self.nlpr("consensus")))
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
