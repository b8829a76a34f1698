"""Give every image in a data set's folder its role."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from .._utils.checks import PathLike, listing
from .._utils.own_files import is_ours
from .decode import decode, is_measurement_file, stored_mode
from .pairing import Entry, Owners, list_images
from .pixels import is_grey
from .roles import role_of, role_of_folder, words
from .sample import Fault

ASSOCIATIONS = ("associate.txt", "associations.txt", "association.txt")


@dataclass(frozen=True)
class Folders:
    """A data set's folders, given explicitly.

    Args:
        photos: The folder of photos.
        depth: The folder of depth maps, if there is one. It may be the same folder.
        masks: The folder of masks, likewise.
    """

    photos: PathLike
    depth: "PathLike | None" = None
    masks: "PathLike | None" = None


@dataclass
class Layout:
    """Each role's files. The role "other" holds companions of the photos that we have no use for, such as edges."""

    roles: dict[str, list[Entry]] = field(default_factory=lambda: defaultdict(list))
    faults: list[Fault] = field(default_factory=list)


def _images(folder: Path, inner: Iterable[Path | None]) -> list[Entry]:
    """A folder's images, but for those in any of `inner` that lies below it."""
    real = folder.resolve()
    below = [path.resolve().relative_to(real).parts for path in inner if path and real in path.resolve().parents]
    return [entry for entry in list_images(folder) if not any(entry.folders[: len(parts)] == parts for parts in below)]


def given_layout(folders: Folders, skip: Path | None = None) -> Layout:
    places = {"photo": folders.photos, "depth": folders.depth, "mask": folders.masks}
    given = {role: Path(folder) for role, folder in places.items() if folder is not None}
    real = {role: folder.resolve() for role, folder in given.items()}
    layout = Layout()
    for role, folder in given.items():
        sharers = [other for other in given if real[other] == real[role]]
        layout.roles[role] = [
            entry
            for entry in _images(folder, [*given.values(), skip])
            if len(sharers) == 1 or _role_by_name(entry, {"depth", "mask"}) == role
        ]
        if not layout.roles[role]:
            raise ValueError(f"no images in {folder}" + f" are named as {role}" * (len(sharers) > 1))
    return layout


def found_layout(root: PathLike, use_depth: bool, skip: Path | None = None) -> Layout:
    """Recognise roles by the names of folders and, where no folder has a role, by the names of files."""
    root, layout, unplaced = Path(root), Layout(), []
    role_folders: dict[tuple[tuple[str, ...], str], set[str]] = defaultdict(set)
    for entry in _images(root, [skip]):
        if (index := _role_folder(entry.folders)) is None:
            unplaced.append(entry)
            continue
        above, folder, below = entry.folders[:index], entry.folders[index], entry.folders[index + 1 :]
        role = str(role_of_folder(folder))
        role_folders[above, role].add(folder)
        layout.roles[role].append(entry._replace(folders=above + below))
    for (above, role), names in role_folders.items():
        if len(names) > 1 and (use_depth or role != "depth"):
            doubled = listing(root.joinpath(*above, name) for name in sorted(names))
            raise ValueError(f"more than one {role} folder: {doubled}. Give the folders explicitly")

    unclaimed = {"depth", "mask"} - {role for _, role in role_folders}
    role_homes = {above for above, role in role_folders if role == "photo"}
    homes = role_homes | {entry.folders for entry in unplaced}
    beside = [entry for entry in unplaced if any(entry.folders[:n] in homes for n in range(len(entry.folders)))]
    loose, layout.roles["photo"] = (
        sorted({*layout.roles["photo"], *unplaced} - {*beside}, key=lambda entry: entry.path),
        [],
    )
    for entry in loose:
        layout.roles[_role_by_name(entry, unclaimed)].append(entry)
    _place_unrecognised(layout, beside, unclaimed, role_homes, root, use_depth)
    _associate(layout, root)
    if not layout.roles["depth"]:
        _hold_back_unnamed_depth(layout, root)
    return layout


def find_masks(data: "PathLike | Folders") -> list[Entry]:
    """Find a data set's masks, or take `data` as a folder of nothing else. Scoring saved maps needs no photos."""
    if isinstance(data, Folders):
        masks = given_layout(data).roles["mask"]
    else:
        masks = list_images(data)
        unnamed = [entry for entry in masks if role_of(entry.stem) not in ("mask", "depth")]
        in_role_folders = any(_role_folder(entry.folders) is not None for entry in masks)
        if in_role_folders or (0 < len(unnamed) < len(masks) and any(_is_photograph(e.path) for e in unnamed[:9])):
            masks = found_layout(data, use_depth=False).roles["mask"]
    if not masks:
        raise ValueError(
            f"{data.photos if isinstance(data, Folders) else data} has no folder of masks (such as GT or masks)"
        )
    return masks


def _role_folder(folders: tuple[str, ...]) -> int | None:
    """The outermost folder with a role, but in "images/depth" the inner one."""
    roles = [*map(role_of_folder, folders), None]
    for index, role in enumerate(roles):
        if role and not (role == "photo" and roles[index + 1] and "im" in folders[index].lower()):
            return index
    return None


def _role_by_name(entry: Entry, possible: set[str]) -> str:
    role = role_of(entry.stem)
    return role if role in possible and not (role == "mask" and _is_photograph(entry.path)) else "photo"


def _is_photograph(path: Path) -> bool:
    """Tells a picture of a face mask from the mask of a face."""
    if stored_mode(path) in ("1", "L", "P"):
        return False
    try:
        pixels = decode(path, "photo").pixels
    except (OSError, ValueError):
        return False
    if pixels.shape[2:] != (3,) or is_grey(pixels):
        return False
    few = pixels[:: max(1, len(pixels) // 48), :: max(1, pixels.shape[1] // 48)].reshape(-1, 3)
    return len(np.unique(few, axis=0)) > 32 and (few.max(1) < 8).mean() < 0.3


def _may_be_input(entry: Entry) -> bool:
    return bool(role_of(entry.stem) or _is_photograph(entry.path)) and not is_ours(entry.path)


def _place_unrecognised(
    layout: Layout,
    entries: list[Entry],
    unclaimed: set[str],
    role_homes: set[tuple[str, ...]],
    root: Path,
    use_depth: bool,
) -> None:
    """Sort out folders of no known name that lie among photos: more photos, or companions under the photos' names."""
    owners, by_folder, suspects = Owners(layout.roles["photo"], "photo"), defaultdict(list), []
    for entry in entries:
        by_folder[entry.folders].append(entry)
    for folders, members in by_folder.items():
        without_one = [folders[:n] + folders[n + 1 :] for n in range(len(folders))]
        named_alike = all(
            any(owners.of(entry._replace(folders=rest), "map") for rest in without_one) for entry in members
        )
        # Below loose photos, the same names may just be another day's.
        beside_roles = any(folders[:n] in role_homes for n in range(len(folders)))
        if named_alike and (beside_roles or not any(map(_may_be_input, members[:9]))):
            layout.roles["other"] += members
            suspects.append(root.joinpath(*folders))
        else:
            for entry in members:
                layout.roles[_role_by_name(entry, unclaimed)].append(entry)
    if use_depth and suspects and not layout.roles["depth"]:
        raise ValueError(
            f"{root} has no depth folder, but it has images in {listing(suspects)}. If that is depth, give the "
            "folders explicitly; if there is no depth, say so with use_depth=False (--no-depth)"
        )


def _associate(layout: Layout, root: Path) -> None:
    """Give each depth map the name of the photo that a TUM association file puts on its line."""
    photos = {os.path.normpath(entry.path): entry for entry in layout.roles["photo"]}
    partners: dict[str, list[Entry]] = defaultdict(list)
    for above in {()} | {entry.folders for entry in photos.values()}:
        folder = root.joinpath(*above)
        for file in filter(Path.is_file, (folder / name for name in ASSOCIATIONS)):
            for line in os.fsdecode(file.read_bytes()).splitlines():
                paths = [os.path.normpath(folder / word.replace("\\", "/")) for word in line.partition("#")[0].split()]
                for path in paths:
                    partners[path] += [photos[other] for other in paths if other in photos]
    if partners:
        layout.roles["depth"] = [
            owner._replace(path=entry.path)
            for entry in layout.roles["depth"]
            for owner in dict.fromkeys(partners.get(os.path.normpath(entry.path)) or [entry])
        ]


def _grey_twins(photos: list[Entry]) -> set[Entry]:
    """The grey pictures that have a colour photo's name, in another folder or with a word more."""
    by_words, twins = {words(entry.stem): entry for entry in photos}, set()
    for entry in photos:
        name = words(entry.stem)
        for other in filter(None, map(by_words.get, (name, name[1:], name[:-1]))):
            if other != entry and len(grey := [e for e in (entry, other) if stored_mode(e.path) == "L"]) == 1:
                twins.update(grey)
    return twins


def _hold_back_unnamed_depth(layout: Layout, root: Path) -> None:
    """Where no name says "depth", what a file holds still may. A folder of nothing else is 16-bit photos."""
    photos = layout.roles["photo"]
    deep = {entry for entry in photos if is_measurement_file(entry.path)} | _grey_twins(photos)
    if len(deep) < len(photos) or role_of_folder(root.resolve().name) == "depth":
        layout.roles["photo"] = [entry for entry in photos if entry not in deep]
        cause = 'these look like depth maps, not photos; put "depth" in their names or their folder\'s:'
        layout.faults += [Fault(cause, entry.path) for entry in sorted(deep)]
