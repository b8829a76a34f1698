"""One record for each set of shipped weights."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from .._utils.atomic import write_text

WEIGHTS_FOLDER = Path(__file__).with_name("weights")
RECORDS_FILE = WEIGHTS_FOLDER / "records.json"


@dataclass(frozen=True)
class WeightRecord:
    architecture: str
    tag: str
    # A file in the package that completes the backbone or updates an earlier tag, or "hf-hub:owner/repo@revision".
    source: str
    options: dict[str, Any]
    backbone_commit: str
    input_size: int
    parameters: int
    training_data: str
    terms: str
    recipe: str
    scores: dict[str, dict[str, float]]
    # From 640x480 arrays to the mask with `Predictor`, on the machine that docs/speed.md names.
    milliseconds: float | None = None
    # The earlier tag that these weights were trained from, and that their file updates.
    continues: str | None = None

    @property
    def name(self) -> str:
        return f"{self.architecture}.{self.tag}"


def weight_records() -> list[WeightRecord]:
    """Every record. An architecture's first is its default."""
    return [WeightRecord(**entry) for entry in json.loads(RECORDS_FILE.read_text(encoding="utf-8"))]


def save_record(record: WeightRecord) -> None:
    """Replace the record of this name, or add it as its architecture's default."""
    records = weight_records()
    names, architectures = [old.name for old in records], [old.architecture for old in records]
    if record.name in names:
        records[names.index(record.name)] = record
    else:
        records.insert([*architectures, record.architecture].index(record.architecture), record)
    write_text(RECORDS_FILE, json.dumps([asdict(entry) for entry in records], indent=2) + "\n")


def find_record(name: str) -> WeightRecord:
    records = weight_records()
    for record in records:
        if name in (record.name, record.architecture):
            return record
    raise ValueError(f"there are no trained weights for {name!r}; choose from {', '.join(r.name for r in records)}")
