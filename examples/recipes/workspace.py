"""The command line, data splits and run folders that the recipes for the shipped weights share."""

import argparse
from dataclasses import replace
from pathlib import Path

import torch.distributed as dist
from safetensors.torch import load_file

import rgbd_sod
from rgbd_sod._utils.processes import choose_device, process_group, rank_and_world
from rgbd_sod.data.folders import find_samples
from rgbd_sod.training.adapters import merge_adapters
from rgbd_sod.training.teacher import with_mask_paths, write_missing_masks

BASE = rgbd_sod.Recipe(robust_mix=True, rank=16, lr=2e-3, backbone_lr=5e-4)


def split(samples, every):
    """Return (training, validation)."""
    return [sample for index, sample in enumerate(samples) if index % every], samples[::every]


class Workspace:
    def __init__(self, data: Path, runs: Path):
        self.data, self.runs = data, runs
        self.duts, self.duts_validation = split(find_samples(data / "DUTS-TR"), every=35)

    def labelled_nlpr(self, teacher, name):
        """Return NLPR's training and validation splits, with masks from the predictor that `teacher` builds."""
        samples = with_mask_paths(find_samples(self.data / "NLPR-train", masks="ignored"), self.runs / name)
        rank, world = rank_and_world()
        share = samples[rank::world]
        if not all(sample.mask.exists() for sample in share):
            write_missing_masks(teacher(), share, stretch_depth=False, progress=rank == 0)
        if world > 1:
            dist.barrier()
        return split(samples, every=7)

    def stage(self, name, model, samples, **settings):
        """Train one stage, or take its result if it has already ended."""
        weights = self.runs / name / "model.safetensors"
        if not weights.exists():
            return rgbd_sod.train(model, samples, self.runs / name, replace(BASE, **settings))
        merge_adapters(model)
        model.load_state_dict(load_file(weights))
        model.input_size = settings.get("input_size") or model.input_size
        return model.eval()


def run_recipe(description, recipes, ship):
    """Run the recipe that the command line names, and hand its model to `ship`."""
    by_name = {recipe.__name__: recipe for recipe in recipes}
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", choices=by_name)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path)
    arguments = parser.parse_args()
    with process_group(choose_device()):
        space = Workspace(arguments.data, arguments.runs)
        ship(by_name[arguments.model](space), space)
