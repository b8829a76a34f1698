"""Find a data set's folders and the samples in them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from .pairing import (
    ROLE_WORDS,
    Names,
    PathLike,
    bare_name,
    list_images,
    listing,
    match_files,
    read_names,
    role_by_suffix,
    spellings,
)


@dataclass(frozen=True)
class Sample:
    name: str
    photo: Path
    depth: Path | None = None
    mask: Path | None = None

    @property
    def place(self) -> Path:
        """Equal for one photo in one folder, however the path to that folder is spelled."""
        return self.photo.parent.resolve() / self.photo.name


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
        if missing := [name for name in wanted if not spellings(name) & found]:
            raise ValueError(f"no photo in {_describe(data)} for these listed names: {listing(missing)}")
    if not samples:
        raise ValueError(f"no images in {_describe(data)}")
    return samples


def _describe(data: Data) -> str:
    if isinstance(data, Sequence) and not isinstance(data, str):
        return listing(map(_describe, data)) or "an empty list"
    return str(data.photos if isinstance(data, Folders) else data.photo if isinstance(data, Sample) else data)


def _keys(sample: Sample) -> set[str]:
    return {sample.name, bare_name(sample.name, "photo")}


def _collect(data: Data, wanted: list[str] | None, use_depth: bool, masks: str) -> list[Sample]:
    if isinstance(data, Sample):
        if masks == "required" and data.mask is None:
            raise ValueError(f"no mask for {data.photo}")
        if wanted is not None and not any(spellings(name) & _keys(data) for name in wanted):
            return []
        return [data if use_depth else Sample(data.name, data.photo, None, data.mask)]
    if isinstance(data, Sequence) and not isinstance(data, str):
        return [sample for part in data for sample in _collect(part, wanted, use_depth, masks)]
    folders = data if isinstance(data, Folders) else find_folders(data, use_depth=use_depth)
    if masks == "required" and folders.masks is None:
        raise ValueError(f"{_describe(data)} has no folder of masks (such as GT or masks)")
    samples, problems = match_samples(folders, wanted, use_depth=use_depth, use_masks=masks != "ignored")
    if problems:
        raise ValueError("; ".join(problems))
    return samples


def match_samples(
    folders: Folders, wanted: list[str] | None = None, *, use_depth: bool, use_masks: bool
) -> tuple[list[Sample], list[str]]:
    """Return the complete samples, and a line for each kind of mismatch."""
    places = {"photo": folders.photos, "depth": folders.depth, "mask": folders.masks}
    given = {role: Path(folder) for role, folder in places.items() if folder is not None}
    files = {}
    for role, folder in given.items():
        shared = list(given.values()).count(folder) > 1
        files[role] = [path for path in list_images(folder) if not shared or role_by_suffix(path) == role]
    used = {"photo": True, "depth": use_depth, "mask": use_masks}
    rows, problems = match_files({role: (given[role], files[role]) for role in given if used[role]}, wanted)
    return [Sample(name, row["photo"], row.get("depth"), row.get("mask")) for name, row in rows.items()], problems


def _subfolders(root: PathLike) -> dict[str | None, list[Path]]:
    by_role = defaultdict(list)
    for folder in sorted(Path(root).iterdir()):
        if folder.is_dir() and not folder.name.startswith((".", "__MACOSX")):
            by_role[_role_of(folder.name)].append(folder)
    return by_role


def find_mask_folder(data: "PathLike | Folders") -> Path:
    """Return a data set's folder of masks, or `data` itself if it is one. Scoring saved maps needs no photos."""
    if isinstance(data, Folders):
        found = [Path(data.masks)] if data.masks else []
    else:
        found = _subfolders(data)["mask"] or ([Path(data)] if list_images(data) else [])
    if len(found) != 1:
        raise ValueError(f"{_describe(data)} must have one folder of masks (such as GT or masks), not {len(found)}")
    return found[0]


def find_folders(root: PathLike, *, use_depth: bool = True) -> Folders:
    """Recognise the photo, depth and mask folders under `root` by their names.

    Photos may also lie in `root` itself, beside files named like NAME_depth.png and NAME_mask.png.
    """
    by_role = _subfolders(root)
    if not by_role["photo"]:
        for role in {role_by_suffix(path) for path in list_images(root)}:
            by_role[role].append(Path(root))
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
        if any(re.fullmatch(f"(?:train|test|val)?(?:{ROLE_WORDS[role]})s?", word) for word in words):
            return role
    return None


def find_maps(maps: PathLike, masks: PathLike, names: Names = None) -> dict[str, dict[str, Path]]:
    """Pair saved saliency maps with their masks."""
    wanted = read_names(names)
    roles = {role: (Path(folder), list_images(folder)) for role, folder in (("mask", masks), ("map", maps))}
    rows, problems = match_files(roles, wanted)
    if problems:
        raise ValueError("; ".join(problems))
    found = set(rows) | {bare_name(name, "mask") for name in rows}
    if missing := [name for name in wanted or () if not spellings(name) & found]:
        raise ValueError(f"no mask in {masks} for these listed names: {listing(missing)}")
    if not rows:
        raise ValueError(f"no images in {masks}")
    return rows
