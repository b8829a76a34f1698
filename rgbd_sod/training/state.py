"""A run's folder: the state that resumes it, and its log."""

import json
import zlib
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._utils.atomic import write_bytes
from .._utils.tensor_files import check_version, read_tensors, write_tensors
from ..data.sample import Sample
from ..zoo.migrations import migrate
from ..zoo.provenance import Origin
from .trainer import Trainer

FORMAT_VERSION = 4
STATE, LOG = "training_state.safetensors", "log.jsonl"


@dataclass
class Best:
    """The weights that have scored highest on the validation data whose checksum is `data`."""

    step: int
    s_measure: float
    data: int
    weights: dict[str, Tensor] = field(default_factory=dict)


def read_header(folder: Path) -> dict[str, Any]:
    """What the state in a folder says about its run, in today's format; empty if the folder holds none."""
    if not (folder / STATE).exists():
        if any(not path.name.startswith(".") for path in folder.iterdir()):
            raise FileExistsError(f"{folder} is not empty and holds no run to resume. Choose a new folder")
        return {}
    _, header = read_tensors(folder / STATE, header_only=True)
    check_version(header, FORMAT_VERSION, folder / STATE)
    version = header["format_version"]
    migrated = {key: migrate(header[key], version) for key in ("identity", "origin") if header.get(key)}
    return {"began_in": version, "origin": None, "best": None} | header | migrated


def early_data_identity(samples: list[Sample]) -> str:
    """All that format versions 1 and 2 hold about a run's data."""
    checksum = zlib.crc32(ascii([(s.name, s.depth is None, s.mask is None) for s in samples]).encode())
    for sample in (samples[0], samples[len(samples) // 2], samples[-1]):
        for path in sample.files:
            checksum = zlib.crc32(path.read_bytes(), checksum)
    return f"{len(samples)} images ({checksum:08x})"


@dataclass
class RunState:
    folder: Path
    identity: dict[str, Any]
    origin: Origin  # of the weights that the run began with
    checksums: np.ndarray  # one for each sample
    began_in: int = FORMAT_VERSION
    step: int = 0
    best: Best | None = None
    log: list[dict[str, Any]] = field(default_factory=list)

    @property
    def path(self) -> Path:
        return self.folder / STATE

    def save(self, trainer: Trainer) -> None:
        tensors = {f"model.{key}": value for key, value in trainer.model.state_dict().items()}
        for index, slots in trainer.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{index}.{slot}": value for slot, value in slots.items()}
        tensors |= {f"best.{key}": value for key, value in (self.best.weights if self.best else {}).items()}
        header = {
            "format_version": FORMAT_VERSION,
            **{key: getattr(self, key) for key in ("began_in", "identity", "step", "log")},
            "origin": asdict(self.origin),
            "best": self.best and asdict(replace(self.best, weights={})),
            "scaler": trainer.scaler.state_dict(),
        }
        write_tensors(self.path, tensors | {"data.checksums": torch.from_numpy(self.checksums)}, header)
        # Rewritten from the state, so that steps lost to a kill are not logged twice.
        write_bytes(self.folder / LOG, "".join(json.dumps(entry) + "\n" for entry in self.log).encode())

    def restore(self, trainer: Trainer) -> np.ndarray | None:
        """Load the saved state. Returns its samples' checksums, if it has them."""
        tensors, header = read_tensors(self.path)
        owned: dict[str, dict[str, Tensor]] = {"model": {}, "optimizer": {}, "best": {}, "data": {}}
        for key, value in tensors.items():
            owner, name = key.split(".", 1)
            owned[owner][name] = value
        slots: dict[int, dict[str, Tensor]] = {}
        for name, value in owned["optimizer"].items():
            index, slot = name.split(".")
            slots.setdefault(int(index), {})[slot] = value.clone()
        trainer.model.load_state_dict(owned["model"])
        trainer.optimizer.load_state_dict(trainer.optimizer.state_dict() | {"state": slots})
        trainer.scaler.load_state_dict(header["scaler"])
        self.step, self.log = header["step"], header["log"]
        self.best = Best(**header["best"] | {"weights": owned["best"]}) if header.get("best") else None
        return owned["data"]["checksums"].numpy() if owned["data"] else None

    def record(self, entry: dict[str, Any]) -> None:
        self.log.append(entry)
        with (self.folder / LOG).open("a", encoding="utf-8") as file:
            print(json.dumps(entry), file=file)
