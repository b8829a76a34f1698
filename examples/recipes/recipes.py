"""Train a tag's weights, put them in the package and record their scores. Run it again to resume.

    python examples/recipes/recipes.py MODEL.TAG DATA RUNS

DATA holds DUTS-TR, NLPR-train and the sets that a record reports. Run the recipes in the order below, since
each needs the weights of those before it.
"""

import argparse
from pathlib import Path

from ship import ship
from stage import Plan, Stage
from workspace import Workspace

PLANS = {
    "sidecar_dinov2s.duts_nlpr_v4": Plan(
        continues="duts_nlpr_v3", labels="consensus", size=320, training_sizes=(192, 256, 192, 224, 320), steps=2482,
        batch_size=8, rank=32, factor_lr=4e-4, backbone_lr=6e-5, lr=1e-3, spoil_share=0.09,
        frozen=r"backbone.(patches|blocks.[0-4]\.)",
    ),
    "sidecar_sam2.duts_nlpr_v4": Plan(
        continues="sidecar_dinov2s.duts_nlpr_v4", starts_as="sidecar_sam2.duts_nlpr_v3", labels="consensus", size=448,
        steps=451, batch_size=3, duts_every=5, rank=0, backbone_lr=3e-5, lr=5e-4, spoil_share=0.08, nlpr_share=0.06,
        frozen="sidecar|sam.encoder",
    ),
    "sidecar_mnv3.duts_nlpr_v4": Plan(
        continues="duts_nlpr_v2", labels="sidecar_sam2", size=224, training_sizes=(160, 224, 192, 224), steps=4529,
        batch_size=16, rank=0, backbone_lr=2e-4, lr=1.2e-3, spoil_share=0.08, eight_bits_up_to=10**6,
    ),
    "rd3d_r50.duts_nlpr_v4": Plan(
        continues="duts_nlpr_v2", labels="sidecar_sam2", size=288, training_sizes=(192, 224), full_size_from=0.69,
        steps=1477, batch_size=6, rank=32, factor_lr=5e-4, backbone_lr=1e-4, lr=5e-4, spoil_share=0.03,
        unmixed_share=0.2, soft=0.3, features=1, fixed_statistics=True, frozen=r"backbone.([01]|.*norm)",
    ),
    "fga_vgg16.duts_nlpr_v4": Plan(
        continues="duts_nlpr", labels="sidecar_sam2", size=224, training_sizes=(128, 160), full_size_from=0.77,
        steps=1298, batch_size=4, rank=32, factor_lr=3e-4, backbone_lr=4e-5, lr=3e-4, spoil_share=0.03,
        unmixed_share=0.2, soft=0.3, features=1, fixed_statistics=True, frozen="backbone.[0-2]",
    ),
    # Only at full size: after mostly smaller inputs, RD3D leaves out parts of large objects.
    "rd3d_r50.duts_nlpr_v5": Plan(
        continues="duts_nlpr_v4", labels="sidecar_sam2", size=288, steps=1268, batch_size=6, rank=32, factor_lr=4e-4,
        backbone_lr=6e-5, lr=3e-4, spoil_share=0.04, unmixed_share=0.35, features=1, fixed_statistics=True,
        frozen=r"backbone.([01]|.*norm)", seed=10_000,
    ),
    "fga_vgg16.duts_nlpr_v5": Plan(
        continues="duts_nlpr_v4", labels="sidecar_sam2", size=224, steps=1035, batch_size=4, rank=32, factor_lr=2.5e-4,
        backbone_lr=3e-5, lr=2e-4, spoil_share=0.04, unmixed_share=0.35, features=1, fixed_statistics=True,
        frozen="backbone.[0-2]", seed=10_000,
    ),
    "sidecar_mnv3.duts_nlpr_v5": Plan(
        continues="duts_nlpr_v4", labels="sidecar_sam2", size=224, steps=4997, batch_size=16, rank=0, backbone_lr=2e-4,
        lr=1e-3, spoil_share=0.08, nlpr_share=0.15, unmixed_share=0.25, kept_share=0.6, seed=20_000,
    ),
}  # fmt: skip

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", choices=PLANS)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--seconds", type=float, help="shorten the schedule so that it ends within this time")
    arguments = parser.parse_args()
    stage = Stage(arguments.name, PLANS[arguments.name], Workspace(arguments.data, arguments.runs))
    stage.train(arguments.seconds)
    ship(stage)
