"""Every setting that decides what a training run learns."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from .._utils.checks import check_choice, check_size
from ..data.augment import AUGMENTATIONS
from ..models.calling import backbone_of
from .losses import LOSSES

FITTED = ("lr", "backbone_lr", "frozen_norms")
# For the layers outside the backbone, and inside. Faster rates make a trained model forget more than it learns.
RATES_IF_TRAINED, RATES_IF_NEW = (2e-5, 4e-6), (1e-3, 1e-4)
# Fewer images than this teach less and are memorised sooner, so a trained model's rates fall in proportion.
ENOUGH_IMAGES = 100


@dataclass(frozen=True)
class Recipe:
    """docs/training.md describes each field. The rates and `frozen_norms`, if None, are chosen to suit the model."""

    start: str = "trained"
    epochs: int = 10
    steps: int | None = None
    batch_size: int = 8
    accumulation: int = 1
    sizes: tuple[int, ...] = ()
    size_order: str = "growing"
    input_size: int | None = None
    augmentation: str = "zoom_flip"
    robust_mix: bool = False
    spoil_share: float = 0.1
    loss: str = "bce_iou"
    optimizer: str = "adamw"
    lr: float | None = None
    backbone_lr: float | None = None
    weight_decay: float = 1e-4
    schedule: str = "cosine"
    warmup: float = 0.05
    clip_norm: float | None = 1.0
    clip_value: float | None = None
    rank: int = 0
    frozen_stages: int = 0
    frozen_norms: str | None = None
    precision: str = "fp32"
    seed: int = 0

    def __post_init__(self) -> None:
        sizes = self.sizes if isinstance(self.sizes, list | tuple) else [self.sizes]
        object.__setattr__(self, "sizes", tuple(check_size(size) for size in sizes))
        if self.input_size is not None:
            check_size(self.input_size)
        for name, choices in _CHOICES.items():
            check_choice(name, getattr(self, name), choices)
        for name, (kinds, least) in _NUMBERS.items():
            value = getattr(self, name)
            if value is None and name in ("steps", "clip_norm", "clip_value", *FITTED):
                continue
            if type(value) not in kinds or not least <= value < math.inf:
                kind = "number" if float in kinds else "whole number"
                raise ValueError(f"{name}={value!r} is not valid; it must be a {kind} from {least}")

    def fitted(self, model: Any, images: int, earlier: dict[str, Any]) -> "Recipe":
        """Fill in what was left open: as in the `earlier` run if there is one, else to suit the model and data."""

        def has_statistics(part: nn.Module) -> bool:
            norms = [m for m in part.modules() if isinstance(m, _BatchNorm) and m.running_mean is not None]
            return all(norm.running_mean.any() for norm in norms)  # type: ignore[union-attr]

        # A few small batches would spoil statistics that many large ones have settled.
        norms = "all" if has_statistics(model) else "backbone" if has_statistics(backbone_of(model)) else "none"
        rates = [rate * min(1, images / ENOUGH_IMAGES) for rate in RATES_IF_TRAINED]
        rates = rates if model.origin.fingerprint else list(RATES_IF_NEW)
        values: dict[str, Any] = dict(zip(FITTED, (*rates, norms), strict=True)) | earlier
        return replace(self, **{name: values[name] for name in FITTED if getattr(self, name) is None})

    def rate_factor(self, step: int, total: int) -> float:
        """The share of the full learning rate at a step, counted from 0."""
        warm = min(1.0, (step + 1) / max(1.0, self.warmup * total))
        if self.schedule == "steps":  # FGA: a tenth after 40,000 of its 60,000 steps, and again after 50,000
            return warm * 0.1 ** ((6 * step >= 4 * total) + (6 * step >= 5 * total))
        return warm * (1 + math.cos(math.pi * step / total)) / 2


_CHOICES: dict[str, tuple[object, ...]] = {
    "start": ("trained", "backbone"),
    "size_order": ("growing", "each"),
    "augmentation": AUGMENTATIONS,
    "robust_mix": (False, True),
    "loss": tuple(LOSSES),
    "optimizer": ("adamw", "sgd"),
    "schedule": ("cosine", "steps"),
    "frozen_norms": ("none", "backbone", "all", None),
    "precision": ("fp32", "bf16", "fp16"),
}
_NUMBERS: dict[str, tuple[tuple[type, ...], int]] = {
    **dict.fromkeys(("epochs", "steps", "batch_size", "accumulation"), ((int,), 1)),
    **dict.fromkeys(("rank", "frozen_stages", "seed"), ((int,), 0)),
    **dict.fromkeys(
        ("lr", "backbone_lr", "weight_decay", "warmup", "clip_norm", "clip_value", "spoil_share"), ((int, float), 0)
    ),
}

_PAPER = Recipe(start="backbone", loss="bce", warmup=0, clip_norm=None, frozen_norms="none")
RECIPES = {
    "finetune": Recipe(),
    "lowrank": Recipe(rank=16, lr=3e-4, backbone_lr=3e-4),
    "robust": Recipe(rank=16, lr=3e-4, backbone_lr=3e-4, robust_mix=True),
    "rd3d_paper": replace(
        _PAPER,
        epochs=100,
        batch_size=40,
        sizes=(256, 352, 416),
        size_order="each",
        input_size=352,
        augmentation="flip",
        lr=1e-4,
        backbone_lr=1e-4,
        weight_decay=1e-3,
        clip_value=0.5,
    ),
    "fga_paper": replace(
        _PAPER,
        steps=60_000,
        batch_size=4,
        input_size=224,
        augmentation="crop_flip",
        optimizer="sgd",
        lr=1e-2,
        backbone_lr=1e-3,
        weight_decay=5e-4,
        schedule="steps",
    ),
}


def get_recipe(recipe: str | Recipe = "finetune", /, **changes: Any) -> Recipe:
    """Return a recipe by name, with some fields changed."""
    if isinstance(recipe, str):
        check_choice("recipe", recipe, RECIPES)
        recipe = RECIPES[recipe]
    for name in changes:
        if name == "recipe":
            raise ValueError("recipe is not a field of a recipe; choose one with --recipe")
        check_choice("setting", name, [field.name for field in fields(Recipe)])
    if "epochs" in changes:
        changes.setdefault("steps", None)
    return replace(recipe, **changes)
