"""Pick a split's images by the names or paths in a list."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path
from typing import TypeAlias

from .._utils.checks import PathLike, listing
from .decode import SUFFIXES
from .roles import composed, keys, role_of_folder, words

Names: TypeAlias = "PathLike | Iterable[str] | None"


def read_names(names: Names) -> list[str] | None:
    """Take a list of names, or a text file with one on each line."""
    if isinstance(names, str | os.PathLike):
        try:
            names = Path(names).read_text(encoding="utf-8-sig").splitlines()
        except UnicodeDecodeError as error:
            raise ValueError(f"{names}: not UTF-8 text") from error
    return None if names is None else [line for name in names if (line := str(name).strip())]


def _inside_out(folders: Iterable[str]) -> list[str]:
    """Innermost first. The role's folder stands for any other role's, so a line may name any of a sample's files."""
    names = [composed(folder) for folder in folders if folder not in ("", ".")][::-1]
    role_folder = next((index for index, name in enumerate(names) if role_of_folder(name)), None)
    return ["*" if index == role_folder else name for index, name in enumerate(names)]


def choose(groups: Sequence[Sequence[Path]], wanted: list[str], where: str) -> set[int]:
    """Return the indices of the groups of files that the lines name. Every line must name one."""
    by_stem: dict[object, list[tuple[int, Path]]] = defaultdict(list)
    for index, files in enumerate(groups):
        for path in files:
            by_stem[composed(path.stem)].append((index, path))
    by_words: dict[object, list[tuple[int, Path]]] = defaultdict(list)
    for stem, found in by_stem.items():
        by_words[keys(str(stem), "photo")[1]] += found

    def named_by(text: str) -> set[int]:
        *folders, name = composed(text.strip("\"' ")).replace("\\", "/").split("/")
        stem, suffix = os.path.splitext(name)
        stem, given = stem if suffix.lower() in SUFFIXES else name, _inside_out(folders)
        fits = defaultdict(set)
        for index, path in by_stem.get(stem) or by_words.get(words(stem)) or []:
            actual = _inside_out(Path(os.path.abspath(path)).parent.parts) if given else []
            if "*" not in given:
                actual = [folder for folder in actual if folder != "*"]
            shared = sum(takewhile(bool, map(str.__eq__, given, actual)))
            # A data set may have moved, so the paths need only agree up to its own folder.
            if shared >= min(len(given), given.index("*") + 2 if "*" in given else 1):
                # A bare name means the image in no subfolder, if there is one.
                fits[shared if given else bool(role_of_folder(path.parent.name))].add(index)
        return fits[max(fits)] if fits else set()

    chosen: set[int] = set()
    missing = []
    for line in wanted:
        several = re.split(r"\s*[,;\t]\s*|(?<=\.\w{3})\s+|(?<=\.\w{4})\s+", line)
        whole = named_by(line) if "/" not in "".join(several[1:]).replace("\\", "/") else set()
        picks = [whole] if whole else [named_by(part) for part in several if part]
        picks = picks if all(picks) else [named_by(line) if len(several) == 1 or Path(line).exists() else set()]
        chosen.update(*picks)
        missing += [line] * (not all(picks))
    if missing:
        raise ValueError(f"no image in {where} for these listed names: {listing(missing)}")
    return chosen
