"""Find a data set's folders and pair its files by name."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from .decode import SUFFIXES

PathLike: TypeAlias = "str | os.PathLike[str]"
Names: TypeAlias = "PathLike | Iterable[str] | None"

_WORDS = {
    "photo": "rgb|image|img|photo|color|colour|jpegimage",
    "depth": "depth|depthmap|disparity|disp",
    "mask": "gt|mask|label|groundtruth|annotation",
}
_FILE_WORDS = _WORDS | {"depth": _WORDS["depth"] + "|d", "map": "sal|saliency|pred|map|" + _WORDS["mask"]}
_SUFFIXES = {role: re.compile(rf"(?<=.)[-_. ](?:{words})$", re.I) for role, words in _FILE_WORDS.items()}


@dataclass(frozen=True)
class Sample:
    name: str
    photo: Path
    depth: Path | None = None
    mask: Path | None = None


@dataclass(frozen=True)
class Folders:
    """A data set's folders, given explicitly."""

    photos: PathLike
    depth: "PathLike | None" = None
    masks: "PathLike | None" = None


Data: TypeAlias = "PathLike | Folders | Sample | Sequence[Data]"


def find_samples(
    data: Data,
    *,
    names: Names = None,
    use_depth: bool = True,
    masks: Literal["required", "optional", "ignored"] = "required",
) -> list[Sample]:
    """Pair the files of one data set or several. With `names`, only those, and each must exist."""
    wanted = read_names(names)
    samples = _collect(data, wanted, use_depth, masks)
    if wanted is not None:
        found = {key for sample in samples for key in _keys(sample)}
        if missing := [name for name in wanted if not _spellings(name) & found]:
            raise ValueError(f"no photo in {_describe(data)} for these listed names: {listing(missing)}")
    if not samples:
        raise ValueError(f"no images in {_describe(data)}")
    return samples


def _describe(data: Data) -> str:
    if isinstance(data, Sequence) and not isinstance(data, str):
        return listing(map(_describe, data)) or "an empty list"
    return str(data.photos if isinstance(data, Folders) else data.photo if isinstance(data, Sample) else data)


def _keys(sample: Sample) -> set[str]:
    return {sample.name, _SUFFIXES["photo"].sub("", sample.name)}


def _collect(data: Data, wanted: list[str] | None, use_depth: bool, masks: str) -> list[Sample]:
    if isinstance(data, Sample):
        if masks == "required" and data.mask is None:
            raise ValueError(f"no mask for {data.photo}")
        if wanted is not None and not any(_spellings(name) & _keys(data) for name in wanted):
            return []
        return [data if use_depth else Sample(data.name, data.photo, None, data.mask)]
    if isinstance(data, Sequence) and not isinstance(data, str):
        return [sample for part in data for sample in _collect(part, wanted, use_depth, masks)]
    folders = data if isinstance(data, Folders) else find_folders(data, use_depth=use_depth)
    if masks == "required" and folders.masks is None:
        raise ValueError(f"{_describe(data)} has no folder of masks (such as GT or masks)")
    partners = {"depth": folders.depth if use_depth else None, "mask": None if masks == "ignored" else folders.masks}
    rows = pair_files(("photo", folders.photos), {role: path for role, path in partners.items() if path}, wanted)
    return [Sample(name, row["photo"], row.get("depth"), row.get("mask")) for name, row in rows.items()]


def find_folders(root: PathLike, *, use_depth: bool = True) -> Folders:
    """Recognise the photo, depth and mask folders under `root` by their names."""
    by_role: dict[str | None, list[Path]] = defaultdict(list)
    for folder in sorted(Path(root).iterdir()):
        if folder.is_dir() and not folder.name.startswith((".", "__MACOSX")):
            by_role[_role_of(folder.name)].append(folder)
    for role in ("photo", "mask", "depth") if use_depth else ("photo", "mask"):
        if len(by_role[role]) > 1:
            raise ValueError(f"more than one {role} folder: {listing(by_role[role])}. Give the folders explicitly")
    if not by_role["photo"]:
        raise ValueError(f"{root} has no folder of photos (such as RGB or images). Give the folders explicitly")
    unknown = [folder for folder in by_role[None] if list_images(folder)]
    if use_depth and unknown and not by_role["depth"]:
        raise ValueError(
            f"{root} has no depth folder, but it has images in {listing(unknown)}. If that is depth, give the "
            "folders explicitly; if there is no depth, say so with use_depth=False (--no-depth)"
        )
    return Folders(by_role["photo"][0], next(iter(by_role["depth"]), None), next(iter(by_role["mask"]), None))


def _role_of(folder_name: str) -> str | None:
    words = re.findall("[a-z]+", re.sub("ground.truth", "groundtruth", folder_name.lower()))
    if {"edge", "edges", "contour", "contours", "boundary"} & set(words):
        return None
    # Photos last: "depth_images" holds depth.
    for role in ("depth", "mask", "photo"):
        if any(re.fullmatch(f"(?:train|test|val)?(?:{_WORDS[role]})s?", word) for word in words):
            return role
    return None


def list_images(folder: PathLike) -> list[Path]:
    return sorted(
        path
        for path in Path(folder).iterdir()
        # HEIC and the like are listed too, so that they fail by name and are never silently left out.
        if path.suffix.lower() in SUFFIXES | {".heic", ".heif", ".avif", ".jfif", ".exr", ".npz", ".dng", ".pfm"}
        and not path.name.startswith(".")
        and not path.is_dir()
    )


def match_files(
    lead: tuple[str, PathLike], partners: dict[str, PathLike], wanted: list[str] | None = None
) -> tuple[dict[str, dict[str, Path]], list[str]]:
    """Return the complete rows (name to role to file), and a line for each kind of mismatch."""
    lead_role, lead_folder = lead
    leads: dict[str, list[Path]] = defaultdict(list)
    for path in list_images(lead_folder):
        leads[path.stem].append(path)
    aliases: dict[str, list[str]] = defaultdict(list)
    for name in leads:
        aliases[_SUFFIXES[lead_role].sub("", name)].append(name)
    chosen = None if wanted is None else {spelling for name in wanted for spelling in _spellings(name)}

    def is_chosen(stem: str, role: str) -> bool:
        return chosen is None or stem in chosen or _SUFFIXES[role].sub("", stem) in chosen

    claims = {name: {lead_role: paths} for name, paths in leads.items() if is_chosen(name, lead_role)}
    problems = []
    for role, folder in partners.items():
        orphans = []
        for path in list_images(folder):
            bare = _SUFFIXES[role].sub("", path.stem)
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


def pair_files(
    lead: tuple[str, PathLike], partners: dict[str, PathLike], wanted: list[str] | None = None
) -> dict[str, dict[str, Path]]:
    """Like `match_files`, but any mismatch is an error."""
    rows, problems = match_files(lead, partners, wanted)
    if problems:
        raise ValueError("; ".join(problems))
    return rows


def find_maps(maps: PathLike, masks: PathLike, names: Names = None) -> dict[str, dict[str, Path]]:
    """Pair saved saliency maps with their masks."""
    wanted = read_names(names)
    rows = pair_files(("mask", masks), {"map": maps}, wanted)
    found = set(rows) | {_SUFFIXES["mask"].sub("", name) for name in rows}
    if missing := [name for name in wanted or () if not _spellings(name) & found]:
        raise ValueError(f"no mask in {masks} for these listed names: {listing(missing)}")
    if not rows:
        raise ValueError(f"no images in {masks}")
    return rows


def read_names(names: Names) -> list[str] | None:
    """Take a list of names, or a text file with one on each line."""
    if isinstance(names, str | os.PathLike):
        try:
            names = Path(names).read_text(encoding="utf-8-sig").splitlines()
        except UnicodeDecodeError as error:
            raise ValueError(f"{names}: not UTF-8 text") from error
    return None if names is None else [name.strip() for name in names if name.strip()]


def _spellings(name: str) -> set[str]:
    """Split files list bare names, file names or paths."""
    path = Path(name.replace("\\", "/"))
    return {path.name, path.stem} if path.suffix.lower() in SUFFIXES else {path.name}


def listing(items: Iterable[object], most: int = 20) -> str:
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
