"""`create_model` and `list_models`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from ..models.base import SaliencyModel, check_choice
from ..models.rd3d.checkpoint import read_rd3d_checkpoint
from .hub import load_from_hub
from .packed import unpack
from .provenance import fingerprint, origin_of
from .records import WEIGHTS_FOLDER, WeightRecord, find_record, weight_records
from .registry import ARCHITECTURES, build, resolve_options
from .saving import CONFIG, WEIGHTS, load_model, load_strictly
from .updates import read_update

HUB, LOCAL = "hf-hub:", "local-dir:"


def list_models(pretrained: bool = False) -> list[str]:
    """Return every architecture's name or, with `pretrained`, those that have trained weights."""
    return sorted({record.architecture for record in weight_records()} if pretrained else ARCHITECTURES)


def create_model(
    name: str,
    pretrained: bool | Literal["backbone"] = True,
    *,
    checkpoint: "str | os.PathLike[str] | None" = None,
    input_size: int | None = None,
    **options: Any,
) -> SaliencyModel:
    """Build a model: in eval mode with trained weights, otherwise in train mode.

    `name` is "architecture", "architecture.tag", "local-dir:FOLDER" or "hf-hub:owner/repo@revision".
    `pretrained` is True for saliency weights, "backbone" for the backbone's only, or False for none.
    `checkpoint` is a file in the format of RD3D's authors. `options` reach the architecture.
    """
    check_choice("pretrained", pretrained, (True, False, "backbone"))
    if not isinstance(name, str):
        raise ValueError(f"a model's name must be a string; for a saved folder use '{LOCAL}{name}'")
    architecture, has_tag, _ = name.partition(".")
    if name.startswith((HUB, LOCAL)):
        if options or checkpoint is not None:
            raise ValueError(f"{name} is a saved model, which fixes its own options and weights")
        model = _load_saved(name)
    elif architecture not in ARCHITECTURES:
        raise ValueError(
            f"unknown model {name!r}; choose from {', '.join(list_models())}, {LOCAL}FOLDER or {HUB}owner/repo"
        )
    elif has_tag and (checkpoint is not None or pretrained is not True):
        raise ValueError(f"{name} names trained weights; use {architecture!r} for any others")
    elif checkpoint is not None:
        model = _load_authors(architecture, options, checkpoint)
    elif pretrained is True:
        model = _load_shipped(find_record(name), options)
        model.unpinned = not has_tag
    else:
        model = build(architecture, options, pretrained_backbone=pretrained == "backbone")
    if input_size is not None:
        model.input_size = input_size
    return model


def _load_saved(name: str) -> SaliencyModel:
    if name.startswith(HUB):
        return load_from_hub(name.removeprefix(HUB))
    folder = Path(name.removeprefix(LOCAL)).expanduser()
    return load_model(folder / CONFIG, folder / WEIGHTS)


def _load_authors(architecture: str, options: dict[str, Any], path: "str | os.PathLike[str]") -> SaliencyModel:
    if architecture != "rd3d_r50":
        raise ValueError(f"checkpoint= reads the files of RD3D's authors, so it needs rd3d_r50, not {architecture}")
    state = read_rd3d_checkpoint(path)
    model = build(architecture, options, pretrained_backbone=False)
    load_strictly(model, state, path)
    data = f"whatever the checkpoint {Path(path).name} was trained on"
    model.origin = replace(origin_of(model), training_data=data, fingerprint=fingerprint(model))
    return model.eval()


def _load_shipped(record: WeightRecord, options: dict[str, Any]) -> SaliencyModel:
    asked = resolve_options(record.architecture, options, defaults=record.options)
    if changed := [f"{key}={value!r}" for key, value in asked.items() if value != record.options[key]]:
        raise ValueError(
            f"there are no trained weights for {record.architecture} with {', '.join(changed)}. "
            "Pass pretrained='backbone' and train it"
        )
    model = _load_source(record)
    model.input_size = record.input_size
    model.origin = replace(
        origin_of(model),
        base_weights=record.name,
        training_data=record.training_data,
        terms=record.terms,
        scores=record.scores,
        scored_size=record.input_size,
        fingerprint=fingerprint(model),
    )
    return model.eval()


def _load_source(record: WeightRecord) -> SaliencyModel:
    if record.source.startswith(HUB):
        return _load_saved(record.source)
    path = WEIGHTS_FOLDER / record.source
    if record.continues:
        earlier = _load_source(find_record(f"{record.architecture}.{record.continues}")).state_dict()
        model = build(record.architecture, record.options, pretrained_backbone=False)
        load_strictly(model, read_update(earlier, path), record.source)
    else:
        model = build(record.architecture, record.options, pretrained_backbone=True, commit=record.backbone_commit)
        load_strictly(model, unpack(model, path), record.source)
    return model
