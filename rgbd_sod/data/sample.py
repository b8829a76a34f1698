"""A photo's files, and the files that belong to no photo."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .._utils.checks import listing


@dataclass(frozen=True)
class Sample:
    """`name` is the photo's stem, after any subfolders that it lies in."""

    name: str
    photo: Path
    depth: Path | None = None
    mask: Path | None = None

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.photo, self.depth, self.mask) if path]

    @property
    def place(self) -> Path:
        """Equal for one photo in one folder, however the path to that folder is spelled."""
        return self.photo.parent.resolve() / self.photo.name


@dataclass(frozen=True)
class Fault:
    """Why a file can't be used, in words that its path completes."""

    cause: str
    path: Path


def describe(faults: Iterable[Fault], most: int = 20) -> list[str]:
    """A line for each cause."""
    by_cause = defaultdict(list)
    for fault in faults:
        by_cause[fault.cause].append(fault.path)
    return [f"{cause} {listing(paths, most)}" for cause, paths in by_cause.items()]
