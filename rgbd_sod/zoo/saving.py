"""Whole, self-contained checkpoints: config.json, model.safetensors and README.md."""

import json
import warnings
from contextlib import suppress
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .._utils.atomic import replacing
from .._utils.checks import PathLike, check_size, listing
from .._utils.locking import locked
from .._utils.tensor_files import check_version, read_tensors, write_tensors
from ..models.calling import unwrap
from .card import GivenScores, model_card, plain_scores
from .migrations import migrate
from .provenance import Origin, current_origin
from .rebuilding import check_fit, check_rebuilds, load_strictly
from .registry import ARCHITECTURES, build

FORMAT_VERSION = 4
CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"
# Where the card goes once the user has edited README.md.
SPARE_CARD = "README.generated.md"
LOCAL_ADDRESS = "local-dir:path/to/this/folder"
_TEXT = (str, type(None))
_FIELD_TYPES = {
    **dict.fromkeys(("base_weights", "training_data", "terms", "fingerprint", "defined_in"), _TEXT),
    **{
        "architecture": (str,),
        "options": (dict,),
        "tuned": (bool,),
        "scores": (dict,),
        "scored_size": (int, type(None)),
    },
}


def save_model(
    model: nn.Module,
    folder: PathLike,
    *,
    scores: GivenScores | None = None,
    training_data: str | None = None,
) -> Path:
    """Save a model for `create_model("local-dir:FOLDER")`, replacing any model that is there.

    Args:
        model: From `create_model`, or of a class under `register_model`.
        folder: Gets config.json, model.safetensors and the card, README.md. A card that you have edited is kept.
        scores: For the card: each data set's name to its `Scores`.
        training_data: For the card: a description of what you trained on.
    """
    check_rebuilds(unwrap(model))
    with locked(Path(folder)):
        write_model(model, Path(folder), LOCAL_ADDRESS, scores, training_data)
    return Path(folder)


def write_model(
    model: nn.Module, folder: Path, address: str, scores: GivenScores | None, training_data: str | None
) -> None:
    plain = unwrap(model)
    origin = current_origin(plain)
    if scores is not None:
        origin = replace(origin, scores=plain_scores(scores), scored_size=plain.input_size)
    if training_data is not None:
        earlier = origin.training_data or ""
        if earlier.endswith("unrecorded data"):
            training_data = earlier.removesuffix("unrecorded data") + training_data
        origin = replace(origin, training_data=training_data)
    _check_replaceable(folder)
    config = {"format_version": FORMAT_VERSION, "input_size": plain.input_size, **asdict(origin)}
    # All three are written in full before any is moved into place, the weights first.
    with (
        replacing(folder / (SPARE_CARD if _card_is_edited(folder) else CARD)) as card_file,
        replacing(folder / CONFIG) as config_file,
    ):
        card_file.write_bytes(model_card(origin, plain.input_size, address).encode(errors="replace"))
        config_file.write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")
        write_tensors(folder / WEIGHTS, plain.state_dict(), config)


def _check_replaceable(folder: Path) -> None:
    present = [name for name in (CONFIG, WEIGHTS, CARD) if (folder / name).exists()]
    if present and (WEIGHTS not in present or not read_tensors(folder / WEIGHTS, header_only=True)[1]):
        raise FileExistsError(f"{folder} holds {listing(present)} but no rgbd_sod model. Choose another folder")


def _card_is_edited(folder: Path) -> bool:
    """Whether README.md holds any line that we would not have written for the model beside it."""
    if not (folder / CARD).exists():
        return False
    with suppress(ValueError):
        config = read_tensors(folder / WEIGHTS, header_only=True)[1]
        ours = model_card(_origin_in(config), config["input_size"], LOCAL_ADDRESS).encode(errors="replace")
        lines = (folder / CARD).read_bytes().splitlines()
        return not {line for line in lines if not line.startswith(b"model = ")} <= set(ours.splitlines())
    return True


def _origin_in(config: dict[str, Any]) -> Origin:
    config = {"defined_in": None} | migrate(config, config["format_version"])
    for name, kinds in _FIELD_TYPES.items():
        if name not in config or not isinstance(config[name], kinds):
            raise ValueError(f"the field {name!r} is missing or is not of type {kinds[0].__name__}")
    if config["architecture"] not in ARCHITECTURES:
        raise ValueError(
            f"the architecture {config['architecture']!r} is not registered. First import the module that calls "
            f"register_model for it{f', {module!r}' if (module := config['defined_in']) else ''} "
            "(with the command, pass --code FILE)"
        )
    check_size(config.get("input_size"))
    origin = Origin(**{field.name: config[field.name] for field in fields(Origin)})
    return replace(origin, scores=plain_scores(origin.scores))


def read_config(path: Path) -> dict[str, Any]:
    try:
        config = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: not valid JSON ({error})") from error
    check_version(config, FORMAT_VERSION, path)
    return config


def _outline(origin: Origin) -> nn.Module | None:
    """The network with shapes but no memory; None if its constructor needs real values."""
    with suppress(Exception), warnings.catch_warnings(), torch.device("meta"):
        warnings.simplefilter("ignore")
        return build(origin.architecture, origin.options, pretrained_backbone=False)
    return None


def load_model(config_path: Path, weights_path: Path) -> Any:
    config = read_config(config_path)
    state, saved_config = read_tensors(weights_path)
    if saved_config and saved_config.get("fingerprint") != config.get("fingerprint"):
        # A save was killed between moving the weights and the config into place. The weights carry their own.
        check_version(saved_config, FORMAT_VERSION, weights_path)
        config = saved_config
    try:
        origin = _origin_in(config)
        if (outline := _outline(origin)) is not None:  # in case the config names a gigantic network
            check_fit(outline, state, weights_path.name)
        model = build(origin.architecture, origin.options, pretrained_backbone=False)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{config_path}: {error}") from error
    load_strictly(model, state, weights_path)
    model.input_size, model.origin = config["input_size"], origin
    return model.eval()
