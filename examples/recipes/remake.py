"""Remake a model's first weights, from its backbone, and their record. Run it again to resume.

    torchrun --nproc-per-node 2 examples/recipes/remake.py MODEL DATA RUNS

DATA holds DUTS-TR and NLPR-train to train on, and the test sets that the record reports.
"""

import torch
from coarse import LOGIT_GAIN, CoarseFGA, CoarseRD3D
from ship import FIRST_TAG, ship_first
from torch import nn
from workspace import run_recipe

import rgbd_sod
from rgbd_sod._utils.processes import choose_device
from rgbd_sod.models import fga
from rgbd_sod.models.fga.gates import FactorizedGate
from rgbd_sod.models.rd3d.inflate import inflate
from rgbd_sod.training.adapters import add_adapters


def untrained(name, **options):
    torch.manual_seed(0)
    return rgbd_sod.create_model(name, pretrained="backbone", **options)


def teacher(model):
    return rgbd_sod.Predictor(model, device=choose_device(), precision="fp32")


def taught_mix(space, repeats):
    """DUTS, and NLPR's real depth under the best model's masks, several times over."""
    nlpr, _ = space.labelled_nlpr(lambda: teacher(rgbd_sod.create_model(f"sidecar_dinov2s.{FIRST_TAG}")), "nlpr_masks")
    return space.duts + repeats * nlpr


def sidecar_dinov2s(space):
    model = untrained("sidecar_dinov2s", depth_tint=False)
    space.stage("dinov2s_photos", model, space.duts, steps=800, sizes=(224,), frozen_stages=4, input_size=288)
    nlpr, _ = space.labelled_nlpr(lambda: teacher(model), "nlpr_first_masks")
    settings = {"lr": 1e-3, "backbone_lr": 3e-4, "frozen_stages": 4, "spoil_share": 0.12, "seed": 1}
    mix = space.duts + 5 * nlpr
    return space.stage("dinov2s_depth", model, mix, steps=440, sizes=(256, 256, 320), input_size=320, **settings)


def sidecar_mnv3(space):
    settings = {"rank": 0, "frozen_norms": "none", "lr": 3e-3, "backbone_lr": 5e-4, "spoil_share": 0.12}
    sizes = {"sizes": (160, 192, 224), "input_size": 224}
    model = untrained("sidecar_mnv3", depth_tint=False)
    return space.stage("mnv3", model, taught_mix(space, 5), steps=1900, batch_size=16, **sizes, **settings)


def rd3d_r50(space):
    flat = untrained("rd3d_r50", encoder="siamese")
    settings = {"sizes": (160, 192, 224), "frozen_stages": 2, "spoil_share": 0.0, "backbone_lr": 4e-4}
    space.stage("rd3d_coarse", CoarseRD3D(flat), taught_mix(space, 3), steps=760, batch_size=10, **settings)

    model = untrained("rd3d_r50")
    flat.backbone = inflate(flat.backbone)
    model.load_state_dict(flat.state_dict())
    for chain in model.back_projections:
        for step in chain:  # the coarse levels have only met zeros here, so these fade in
            nn.init.constant_(step[1].norm.weight, 0.1)
    nn.init.constant_(model.head[3].weight, LOGIT_GAIN)
    nn.init.normal_(model.head[4].weight, std=0.02)
    nn.init.constant_(model.head[4].bias, -2)
    settings = {"rank": 8, "frozen_stages": 4, "spoil_share": 0.03, "backbone_lr": 2e-4, "seed": 1}
    sizes = {"sizes": (160, 224), "input_size": 224}
    return space.stage("rd3d_whole", model, taught_mix(space, 5), steps=330, batch_size=6, **sizes, **settings)


def fga_rank(name, layer):
    """Ranks that fit FGA's 46M new weights into the file, and cut the cost of its full-size convolutions."""
    if name.startswith("backbone") or name.endswith(("spatial.conv", "head")):
        return 0
    if isinstance(layer, nn.Linear) or name.startswith("early"):
        return 8
    return 16 if name.startswith(("holistic", "final")) or ".0." in name else 32


def fga_vgg16(space):
    model = untrained("fga_vgg16")
    add_adapters(model, fga_rank, alone=True)
    for gate in (module for module in model.modules() if isinstance(module, FactorizedGate)):
        nn.init.constant_(gate.channel_norm.weight, 0.1)  # statistics from a few images are mostly noise
    for aggregate in model.top_down:  # the coarse stage leaves depth out, so it fades in afterwards
        nn.init.constant_(aggregate.norm.weight[fga.WIDTH : 2 * fga.WIDTH], 0.05)
    for aggregate in model.top_down[:2]:  # what the coarse levels found should lead at first
        nn.init.constant_(aggregate.norm.weight[: fga.WIDTH], 0.3)
    coarse = CoarseFGA(model)
    settings = {"sizes": (128, 160), "frozen_stages": 3, "spoil_share": 0.0}
    space.stage("fga_coarse", coarse, taught_mix(space, 3), steps=800, **settings)

    add_adapters(model, fga_rank, alone=True)  # again, since a stage ends by merging its factors
    model.early[:3].requires_grad_(False)  # a gradient for these would have to cross the whole backbone
    settings = {"rank": 4, "frozen_stages": 4, "spoil_share": 0.03, "backbone_lr": 2e-4, "seed": 1}
    sizes = {"sizes": (96, 128, 160), "input_size": 160}
    return space.stage("fga_whole", model, taught_mix(space, 5), steps=260, batch_size=6, **sizes, **settings)


if __name__ == "__main__":
    run_recipe(__doc__, (sidecar_dinov2s, sidecar_mnv3, rd3d_r50, fga_vgg16), ship_first)
