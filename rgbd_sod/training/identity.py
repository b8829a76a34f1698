"""What tells one run from another."""

import functools
import json
import re
import zlib
from contextlib import suppress
from dataclasses import asdict
from types import CodeType
from typing import Any

from torch import Tensor, nn

from ..data.dataset import SaliencyDataset
from ..zoo.provenance import current_origin, origin_of
from ..zoo.records import find_record
from .recipes import Recipe
from .sources import Files, Items

# A run may be made longer.
_LENGTHS = ("epochs", "steps")


def weights_identity(model: nn.Module) -> str | None:
    """A shipped tag or a checksum. An untrained model's random weights differ each time, and resuming replaces them."""
    if not getattr(getattr(model, "origin", None), "fingerprint", None):
        return None
    now = current_origin(model)
    return now.base_weights if now.base_weights and not now.tuned else now.fingerprint


def is_newer_default(now: str | None, earlier: str | None) -> bool:
    """Whether `now` is what a name without a tag loads, and `earlier` is another tag of that name."""
    with suppress(ValueError):
        return bool(now != earlier and now == find_record(find_record(earlier or "").architecture).name)
    return False


def code_identity(function: Any) -> str | None:
    """A function's name, and a checksum of its code and the settings that it holds."""
    if function is None:
        return None
    name = getattr(function, "__name__", type(function).__name__)
    return f"{name} ({zlib.crc32(_contents(function, depth=4).encode(errors='replace')):08x})"


def _contents(value: Any, depth: int) -> str:
    if isinstance(value, str | bytes | int | float | None):
        return repr(value)
    if not depth or isinstance(value, list | dict | set | frozenset | Tensor):  # these may change as it trains
        return ""
    if isinstance(value, tuple):
        parts = value
    elif isinstance(value, CodeType):
        parts = (value.co_code, value.co_names, *value.co_consts)
    elif isinstance(value, functools.partial):
        parts = (value.func, *value.args, *value.keywords.values())
    elif hasattr(value, "__code__") and not str(value.__module__).startswith(("rgbd_sod.", "torch")):
        parts = (value.__code__, value.__defaults__, *(cell.cell_contents for cell in value.__closure__ or ()))
    else:
        return re.sub(r" at 0x\w+", "", repr(value))
    return ",".join(_contents(part, depth - 1) for part in parts)


def run_identity(model: Any, recipe: Recipe, source: Files | Items, world: int, **given: Any) -> dict[str, Any]:
    """Everything but the data that must be equal for a saved state to belong to this run."""
    origin, teacher = origin_of(model), given["teacher"]
    identity = {key: value for key, value in asdict(recipe).items() if key not in _LENGTHS} | {
        "architecture": origin.architecture,
        "options": origin.options,
        "weights": weights_identity(model),
        "size": recipe.input_size or model.input_size,
        "processes": world,
        "teacher": None if teacher is None else weights_identity(teacher),
        "own_loss": code_identity(given["loss"]),
        "transform": code_identity(given["transform"]),
    }
    if isinstance(source, Items) and type(dataset := source.dataset) is SaliencyDataset:
        identity["reading"] = dataset.size, dataset.augmentation, code_identity(dataset.transform)
    return json.loads(json.dumps(identity))


def differences(saved: dict[str, Any], now: dict[str, Any]) -> list[str]:
    keys = [key for key in now if saved.get(key) != now[key]]
    return [f"{key} was {saved.get(key)}, now {now[key]}" for key in keys]
