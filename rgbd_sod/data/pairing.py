"""Pair files by name."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from .decode import SUFFIXES

PathLike: TypeAlias = "str | os.PathLike[str]"
Names: TypeAlias = "PathLike | Iterable[str] | None"

ROLE_WORDS = {
    "photo": "rgb|image|img|photo|color|colour|jpegimage",
    "depth": "depth|depthmap|disparity|disp",
    "mask": "gt|mask|label|groundtruth|annotation",
}
_FILE_WORDS = ROLE_WORDS | {"depth": ROLE_WORDS["depth"] + "|d", "map": "sal|saliency|pred|map|" + ROLE_WORDS["mask"]}
_ENDINGS = {role: re.compile(rf"(?<=.)[-_. ](?:{words})$", re.I) for role, words in _FILE_WORDS.items()}


def bare_name(stem: str, role: str) -> str:
    """Drop an ending such as _Depth or _GT."""
    return _ENDINGS[role].sub("", stem)


def list_images(folder: PathLike) -> list[Path]:
    return sorted(
        path
        for path in Path(folder).iterdir()
        # HEIC and the like are listed too, so that they fail by name and are never silently left out.
        if path.suffix.lower() in SUFFIXES | {".heic", ".heif", ".avif", ".jfif", ".exr", ".npz", ".dng", ".pfm"}
        and not path.name.startswith(".")
        and not path.is_dir()
    )


def role_by_suffix(path: Path) -> str:
    return next(
        (role for role in ("depth", "mask") if re.search(rf".[-_. ]({ROLE_WORDS[role]})$", path.stem, re.I)), "photo"
    )


def match_files(
    roles: dict[str, tuple[Path, list[Path]]], wanted: list[str] | None = None
) -> tuple[dict[str, dict[str, Path]], list[str]]:
    """Pair each role's (folder, files) with the first role's.

    Returns the complete rows (name to role to file), and a line for each kind of mismatch.
    """
    (lead_role, (lead_folder, lead_files)), *partners = roles.items()
    leads: dict[str, list[Path]] = defaultdict(list)
    for path in lead_files:
        leads[path.stem].append(path)
    aliases: dict[str, list[str]] = defaultdict(list)
    for name in leads:
        aliases[bare_name(name, lead_role)].append(name)
    chosen = None if wanted is None else {spelling for name in wanted for spelling in spellings(name)}

    def is_chosen(stem: str, role: str) -> bool:
        return chosen is None or stem in chosen or bare_name(stem, role) in chosen

    claims = {name: {lead_role: paths} for name, paths in leads.items() if is_chosen(name, lead_role)}
    problems = []
    for role, (folder, files) in partners:
        orphans = []
        for path in files:
            bare = bare_name(path.stem, role)
            owners = [path.stem] if path.stem in leads else aliases.get(path.stem) or aliases.get(bare, [])
            if not owners and is_chosen(path.stem, role):
                orphans.append(path)
            if len(owners) > 1 and is_chosen(path.stem, role):
                problems.append(f"more than one {lead_role} claims {path}: {listing(owners)}")
            elif owners and owners[0] in claims:
                claims[owners[0]].setdefault(role, []).append(path)
        if lonely := [row[lead_role][0].name for row in claims.values() if role not in row]:
            problems.append(f"no {role} in {folder} for {listing(lonely)}")
        if orphans:
            problems.append(f"no {lead_role} in {lead_folder} for {listing(orphans)}")
    if doubled := [path for row in claims.values() for paths in row.values() if len(paths) > 1 for path in paths]:
        problems.append(f"more than one file claims the same name: {listing(doubled)}")
    rows = {
        name: {role: paths[0] for role, paths in row.items()}
        for name, row in claims.items()
        if len(row) == len(partners) + 1 and all(len(paths) == 1 for paths in row.values())
    }
    return rows, problems


def read_names(names: Names) -> list[str] | None:
    """Take a list of names, or a text file with one on each line."""
    if isinstance(names, str | os.PathLike):
        try:
            names = Path(names).read_text(encoding="utf-8-sig").splitlines()
        except UnicodeDecodeError as error:
            raise ValueError(f"{names}: not UTF-8 text") from error
    return None if names is None else [name.strip() for name in names if name.strip()]


def spellings(name: str) -> set[str]:
    """Split files list bare names, file names or paths."""
    path = Path(name.replace("\\", "/"))
    return {path.name, path.stem} if path.suffix.lower() in SUFFIXES else {path.name}


def listing(items: Iterable[object], most: int = 20) -> str:
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
