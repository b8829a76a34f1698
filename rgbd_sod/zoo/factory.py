"""`create_model` and `list_models`."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from .._utils.checks import PathLike, check_choice, check_size, listing
from .hub import load_from_hub
from .provenance import fingerprint
from .rebuilding import load_strictly
from .records import WeightRecord, find_record, weight_records
from .registry import ARCHITECTURES, build, resolve_options
from .saving import CONFIG, WEIGHTS, load_model
from .shipped import pretrained_state, shipped_origin, trained_state

HUB, LOCAL = "hf-hub:", "local-dir:"


def list_models(pretrained: bool = False) -> list[str]:
    """Return the architectures' names, with any that you have registered.

    Args:
        pretrained: Only those that have trained weights.
    """
    return sorted({record.architecture for record in weight_records()} if pretrained else ARCHITECTURES)


def create_model(
    name: str,
    pretrained: bool | Literal["backbone"] = True,
    *,
    checkpoint: "PathLike | None" = None,
    input_size: int | None = None,
    **options: Any,
) -> Any:
    """Build a model: in eval mode with trained weights, otherwise in train mode.

    Args:
        name: "architecture", "architecture.tag", "local-dir:FOLDER" or "hf-hub:owner/repo@revision".
        pretrained: True for saliency weights, "backbone" for the backbone's only, or False for none.
        checkpoint: A `.pth` file in the format of the architecture's authors, to load instead.
        input_size: The side of the square that images are resized to, if not the model's own.
        **options: Reach the architecture, such as `backbone="resnet18"`.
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
            f"unknown model {name!r}; choose from {', '.join(list_models())}, {LOCAL}FOLDER or {HUB}owner/repo. "
            "For your own architecture, first import the file that registers it (--code FILE)"
        )
    elif has_tag and (checkpoint is not None or pretrained is not True):
        raise ValueError(f"{name} names trained weights; use {architecture!r} for any others")
    elif checkpoint is not None:
        model = _load_checkpoint(architecture, options, checkpoint)
    elif pretrained is True and ARCHITECTURES[architecture].backbone is None:
        raise ValueError(f"there are no trained weights for {name}. Pass pretrained=False, or load {LOCAL}FOLDER")
    elif pretrained is True:
        model = _load_shipped(find_record(name), options)
    else:
        model = build(architecture, options, pretrained_backbone=pretrained == "backbone")
    if input_size is not None:
        model.input_size = check_size(input_size)
    return model


def _load_saved(name: str) -> Any:
    if name.startswith(HUB):
        return load_from_hub(name.removeprefix(HUB))
    folder = Path(name.removeprefix(LOCAL)).expanduser()
    return load_model(folder / CONFIG, folder / WEIGHTS)


def open_model(source: str, pretrained: Any = True, **options: Any) -> Any:
    """Like `create_model`, but a bare saved folder or a foreign checkpoint's path is a name too."""
    if source.endswith((".pth", ".pt")):
        return create_model(checkpoint_readers()[0], checkpoint=source, **options)
    is_saved = source not in ARCHITECTURES and Path(source, CONFIG).is_file()
    name = f"{LOCAL}{source}" if is_saved else source
    return create_model(name, pretrained, **options)


def checkpoint_readers() -> list[str]:
    """The architectures that read a foreign checkpoint."""
    return [name for name, architecture in ARCHITECTURES.items() if architecture.checkpoint]


def _load_checkpoint(architecture: str, options: dict[str, Any], path: PathLike) -> Any:
    if (convert := ARCHITECTURES[architecture].checkpoint) is None:
        raise ValueError(
            f"checkpoint= reads the authors' files for {listing(checkpoint_readers())}, not {architecture}"
        )
    with open(path, "rb") as file:
        try:
            state = torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise ValueError(
                f"{path}: not a whole PyTorch checkpoint, or it holds more than tensors ({type(error).__name__})"
            ) from error
    if not isinstance(state, dict) or not all(isinstance(k, str) and isinstance(v, Tensor) for k, v in state.items()):
        raise ValueError(f"{path}: not a bare state dict")
    model = build(architecture, options, pretrained_backbone=False)
    load_strictly(model, convert(state), path)
    data = f"whatever the checkpoint {Path(path).name} was trained on"
    model.origin = replace(model.origin, training_data=data, fingerprint=fingerprint(model))
    return model.eval()


def _load_shipped(record: WeightRecord, options: dict[str, Any]) -> Any:
    asked = resolve_options(record.architecture, options, defaults=record.options)
    if changed := [f"{key}={value!r}" for key, value in asked.items() if value != record.options[key]]:
        raise ValueError(
            f"there are no trained weights for {record.architecture} with {', '.join(changed)}. "
            "Pass pretrained='backbone' and train it"
        )
    if record.source.startswith(HUB):
        model = _load_saved(record.source)
    else:
        model = build(record.architecture, record.options, pretrained_backbone=True, commit=record.backbone_commit)
        load_strictly(model, trained_state(record, pretrained_state(model)), record.source)
    model.input_size = record.input_size
    model.origin = replace(shipped_origin(record), fingerprint=fingerprint(model))
    return model.eval()
