"""Find the samples in data sets, and the saved maps for their masks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypeAlias

from .._utils.checks import PathLike, listing
from .layout import Folders, Layout, find_masks, found_layout, given_layout
from .names import Names, choose, read_names
from .pairing import list_images, pair_files
from .roles import is_split
from .sample import Fault, Sample, describe

Data: TypeAlias = "PathLike | Folders | Sample | Sequence[Data]"


def find_samples(
    data: Data,
    *,
    names: Names = None,
    use_depth: bool = True,
    masks: Literal["required", "optional", "ignored"] = "required",
) -> list[Sample]:
    """Pair the files of one data set or several. With `names`, only those, and each must exist."""
    wanted, samples, faults = read_names(names), [], []
    for part in _parts(data):
        if isinstance(part, Sample):
            samples.append(part if use_depth else replace(part, depth=None))
            faults += [Fault("no mask for", part.photo)] * (masks == "required" and part.mask is None)
            continue
        layout = given_layout(part) if isinstance(part, Folders) else found_layout(part, use_depth)
        if masks == "required" and layout.roles["photo"] and not layout.roles["mask"]:
            raise ValueError(f"{_describe(part)} has no folder of masks (such as GT or masks)")
        splits = {folder for entry in layout.roles["photo"] for folder in entry.folders if is_split(folder)}
        if len(splits) > 1 and wanted is None:
            raise ValueError(f"{_describe(part)} holds more than one split ({listing(sorted(splits))}). Give one")
        found, problems = match_samples(layout, use_depth=use_depth, use_masks=masks != "ignored")
        samples, faults = samples + found, faults + problems
    return [samples[index] for index in _sound([s.files for s in samples], faults, wanted, _describe(data))]


def match_samples(layout: Layout, *, use_depth: bool, use_masks: bool) -> tuple[list[Sample], list[Fault]]:
    """Return the complete samples, and what is wrong with every other file."""
    used = {"depth": use_depth or not layout.roles["photo"], "mask": use_masks or not layout.roles["photo"]}
    partners = {role: layout.roles[role] for role in used if used[role] and layout.roles[role]}
    rows, faults = pair_files({"photo": layout.roles["photo"], **partners})
    samples = [Sample(name, row["photo"], row.get("depth"), row.get("mask")) for name, row in rows.items()]
    return samples, layout.faults + faults


def find_maps(maps: PathLike, data: "PathLike | Folders", names: Names = None) -> dict[str, dict[str, Path]]:
    """Pair saved saliency maps with the masks of a data set, or with a folder of masks."""
    rows, faults = pair_files({"mask": find_masks(data), "map": list_images(maps)})
    faults = [replace(fault, cause=fault.cause.replace("no map", f"no map in {maps}")) for fault in faults]
    items = list(rows.items())
    kept = _sound([list(row.values()) for _, row in items], faults, read_names(names), _describe(data))
    return dict(items[index] for index in kept)


def _sound(groups: list[list[Path]], faults: list[Fault], wanted: list[str] | None, where: str) -> list[int]:
    """Return the indices of the wanted groups, unless something is wrong with a wanted file."""
    chosen = set(range(len(groups) + len(faults)))
    if wanted is not None:
        chosen = choose([*groups, *([fault.path] for fault in faults)], wanted, where)
    if relevant := [fault for index, fault in enumerate(faults, len(groups)) if index in chosen]:
        raise ValueError("; ".join(describe(relevant)))
    if not chosen:
        raise ValueError(f"no images in {where}")
    return sorted(chosen)


def _parts(data: Data) -> "list[PathLike | Folders | Sample]":
    if isinstance(data, Sequence) and not isinstance(data, str):
        return [part for item in data for part in _parts(item)]
    return [data]


def _describe(data: Data) -> str:
    places = (
        p.photos if isinstance(p, Folders) else p.photo.parent if isinstance(p, Sample) else p for p in _parts(data)
    )
    return listing(dict.fromkeys(places)) or "an empty list"
