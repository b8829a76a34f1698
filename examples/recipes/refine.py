"""Train a model further from its first weights, and ship the change as a second tag. Run it again to resume.

    torchrun --nproc-per-node 2 examples/recipes/refine.py MODEL DATA RUNS

DATA is as for remake.py. Two of the recipes train in bfloat16, which is slow on a processor that lacks it.
"""

from consensus import Consensus
from ship import FIRST_TAG, ship_update
from workspace import run_recipe

import rgbd_sod


def first_weights(name):
    """The first weights, in a model with today's default options."""
    first = rgbd_sod.create_model(f"{name}.{FIRST_TAG}")
    model = rgbd_sod.create_model(name, pretrained=False, input_size=first.input_size)
    model.load_state_dict(first.state_dict())
    return model


def agreed_mix(space, repeats):
    """DUTS, and NLPR's real depth under the masks that both sidecars agree on, several times over."""
    nlpr, _ = space.labelled_nlpr(Consensus, "nlpr_agreed_masks")
    return space.duts + repeats * nlpr


def sidecar_dinov2s(space):
    settings = {"lr": 1e-3, "backbone_lr": 3.5e-4, "frozen_stages": 1, "spoil_share": 0.2, "seed": 2}
    model, mix = first_weights("sidecar_dinov2s"), agreed_mix(space, 14)
    sizes = (224, 256, 256, 320)
    return space.stage("dinov2s_refined", model, mix, steps=1900, sizes=sizes, precision="bf16", **settings)


def sidecar_mnv3(space):
    settings = {"rank": 0, "frozen_norms": "none", "lr": 2e-3, "backbone_lr": 4e-4, "spoil_share": 0.17, "seed": 2}
    model, mix = first_weights("sidecar_mnv3"), agreed_mix(space, 5)
    return space.stage("mnv3_refined", model, mix, steps=3800, batch_size=16, sizes=(192, 224), **settings)


def rd3d_r50(space):
    # Three images in a process are too few for batch statistics, so the norms keep those they have.
    settings = {"frozen_stages": 3, "frozen_norms": "all", "lr": 6e-4, "backbone_lr": 2e-4, "spoil_share": 0.02}
    model, mix = first_weights("rd3d_r50"), agreed_mix(space, 3)
    return space.stage("rd3d_refined", model, mix, steps=1500, batch_size=6, precision="bf16", seed=2, **settings)


RECIPES = (sidecar_dinov2s, sidecar_mnv3, rd3d_r50)

if __name__ == "__main__":
    run_recipe(__doc__, RECIPES, ship_update)
