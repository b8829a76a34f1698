"""List images, and pair them by name."""

import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from .._utils.checks import PathLike
from .decode import SUFFIXES
from .roles import composed, keys, words
from .sample import Fault


class Entry(NamedTuple):
    """An image, with the subfolders and the stem that it pairs by."""

    folders: tuple[str, ...]
    stem: str
    path: Path

    @property
    def name(self) -> str:
        return "/".join([*self.folders, self.stem])


def list_images(root: PathLike) -> list[Entry]:
    """Every image in a folder and below it, but for hidden ones."""

    def walk(folder: Path, below: tuple[str, ...], above: set[str]) -> Iterator[Entry]:
        if (real := os.path.realpath(folder)) in above:  # a link back up
            return
        for item in sorted(os.scandir(folder), key=lambda item: item.name):
            stem, suffix = os.path.splitext(item.name)
            if item.name.startswith((".", "__MACOSX")):
                continue
            if item.is_dir():
                yield from walk(folder / item.name, (*below, item.name), above | {real})
            elif suffix.lower() in SUFFIXES:
                yield Entry(below, stem, folder / item.name)

    return list(walk(Path(root), (), set()))


class Owners:
    """Finds the leading files, such as photos, that another file belongs to."""

    def __init__(self, leads: list[Entry], role: str) -> None:
        self.role, self.by_name = role, defaultdict(list)
        for lead in leads:
            self.by_name[composed(lead.name)].append(lead)

    @cached_property
    def _by_words(self) -> list[dict[object, list[str]]]:
        whole, bare = defaultdict(list), defaultdict(list)
        for name in self.by_name:
            folder, _, stem = name.rpartition("/")
            whole[folder, words(stem)].append(name)
            bare[folder, keys(stem, self.role)[1]].append(name)
        return [whole, bare, bare]  # type: ignore[list-item]

    def of(self, entry: Entry, role: str) -> list[str]:
        """The names that fit best: the same name first, then the same but for words such as "depth"."""
        name = composed(entry.name)
        if name in self.by_name:
            return [name]
        folder, _, stem = name.rpartition("/")
        fits = (index.get((folder, key)) for index, key in zip(self._by_words, keys(stem, role), strict=True))
        return next(filter(None, fits), [])


def pair_files(roles: dict[str, list[Entry]]) -> tuple[dict[str, dict[str, Path]], list[Fault]]:
    """Pair each role's files with the first role's. Returns the complete rows (name to role to file), and the rest."""
    (lead_role, leads), *partners = roles.items()
    owners, faults = Owners(leads, lead_role), []
    claims = {name: {lead_role: [entry.path for entry in entries]} for name, entries in owners.by_name.items()}
    for role, entries in partners:
        for entry in entries:
            names = owners.of(entry, role)
            if len(names) == 1:
                claims[names[0]].setdefault(role, []).append(entry.path)
            else:
                faults.append(Fault(f"{'more than one' if names else 'no'} {lead_role} for the {role}", entry.path))
    rows = {}
    for name, row in claims.items():
        files = [path for paths in row.values() for path in paths]
        if len(files) > len(row):
            faults += [Fault("more than one file claims the same name among", path) for path in files]
        elif missing := [role for role in roles if role not in row]:
            faults += [Fault(f"no {' or '.join(missing)} for", path) for path in files]
        else:
            rows[owners.by_name[name][0].name] = {role: paths[0] for role, paths in row.items()}
    return rows, faults
