"""Whole, self-contained checkpoints: config.json, model.safetensors and README.md."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from .._utils.atomic import replacing
from .._utils.tensor_files import check_version, read_tensors, write_tensors
from ..data.pairing import listing
from ..models.base import Origin, SaliencyModel, unwrap
from .card import GivenScores, model_card, plain_scores
from .migrations import migrate
from .provenance import current_origin
from .registry import build

FORMAT_VERSION = 2
CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"


def save_model(
    model: nn.Module,
    folder: "str | os.PathLike[str]",
    *,
    scores: GivenScores | None = None,
    training_data: str | None = None,
) -> Path:
    """Save a model for `create_model("local-dir:FOLDER")`, replacing any model that is there.

    `scores` (data set name to `Scores`) and `training_data` (a description) go on the model card.
    """
    write_model(model, Path(folder), "local-dir:path/to/this/folder", scores, training_data)
    return Path(folder)


def write_model(
    model: nn.Module, folder: Path, address: str, scores: GivenScores | None, training_data: str | None
) -> None:
    plain: SaliencyModel = unwrap(model)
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
    with replacing(folder / CARD) as card_file, replacing(folder / CONFIG) as config_file:
        card_file.write_text(model_card(origin, plain.input_size, address), encoding="utf-8")
        config_file.write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")
        write_tensors(folder / WEIGHTS, plain.state_dict(), config)


def _check_replaceable(folder: Path) -> None:
    present = [name for name in (CONFIG, WEIGHTS, CARD) if (folder / name).exists()]
    if present and (WEIGHTS not in present or not read_tensors(folder / WEIGHTS, header_only=True)[1]):
        raise FileExistsError(f"{folder} holds {listing(present)} but no rgbd_sod model. Choose another folder")


def read_config(path: Path) -> dict[str, Any]:
    try:
        config = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: not valid JSON ({error})") from error
    check_version(config, FORMAT_VERSION, path)
    return config


def load_model(config_path: Path, weights_path: Path) -> SaliencyModel:
    config = read_config(config_path)
    state, saved_config = read_tensors(weights_path)
    if saved_config and saved_config.get("fingerprint") != config.get("fingerprint"):
        # A save was killed between moving the weights and the config into place. The weights carry their own.
        check_version(saved_config, FORMAT_VERSION, weights_path)
        config = saved_config
    config = migrate(config, config["format_version"])
    try:
        origin = Origin(**{field.name: config[field.name] for field in fields(Origin)})
        model = build(origin.architecture, origin.options, pretrained_backbone=False)
        model.input_size = config["input_size"]
    except KeyError as error:
        raise ValueError(f"{config_path}: the field {error} is missing") from error
    except (ValueError, TypeError) as error:
        raise ValueError(f"{config_path}: {error}") from error
    load_strictly(model, state, weights_path)
    model.origin = origin
    return model.eval()


def load_strictly(model: nn.Module, state: Mapping[str, Tensor], source: object) -> None:
    """Like a strict `load_state_dict`, with a one-line error that names the file."""
    expected = model.state_dict()
    # Frozen norms don't count batches, and nothing here reads the count.
    state = {key: value for key, value in expected.items() if key.endswith("num_batches_tracked")} | dict(state)
    problems = {
        "missing": [key for key in expected if key not in state],
        "unexpected": [key for key in state if key not in expected],
        "wrong shape": [key for key in state if key in expected and state[key].shape != expected[key].shape],
    }
    if any(problems.values()):
        details = "; ".join(f"{kind}: {listing(keys, 3)}" for kind, keys in problems.items() if keys)
        raise ValueError(f"{source}: the weights don't fit this architecture ({details})")
    model.load_state_dict(state)
