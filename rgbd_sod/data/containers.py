"""Files that Pillow doesn't read. Each reader checks the size in the header before it allocates."""

import os
from collections.abc import Callable, Collection
from math import prod
from zipfile import ZipFile

import numpy as np
from PIL import Image

from .._utils.checks import PathLike, listing
from .pixels import MAX_PIXELS, TooLarge


class SeveralArrays(Exception):
    """A container doesn't hold exactly the one array that is wanted."""


def _only(names: Collection[str]) -> str:
    if len(names) != 1:
        raise SeveralArrays(f"it holds {len(names)} arrays ({listing(names)}). Load the right one and pass the array")
    return next(iter(names))


def _check_values(count: int) -> None:
    if count > 4 * MAX_PIXELS:
        raise TooLarge


def _read_npy(path: PathLike) -> np.ndarray:
    return np.lib.format.open_memmap(path, mode="r")


def _read_npz(path: PathLike) -> np.ndarray:
    with ZipFile(path) as archive:
        name = _only([member.removesuffix(".npy") for member in archive.namelist()])
        with archive.open(f"{name}.npy") as member:
            first_version = np.lib.format.read_magic(member) == (1, 0)
            read_header = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
            shape, _, dtype = read_header(member)
            _check_values(prod(shape) * max(1, dtype.itemsize // 8))
            member.seek(0)
            return np.lib.format.read_array(member, allow_pickle=False)


def _read_mat(path: PathLike) -> np.ndarray:
    from scipy.io import loadmat, whosmat

    with open(path, "rb") as file:
        shapes = {name: shape for name, shape, _ in whosmat(file)}
        name = _only(shapes)
        _check_values(prod(shapes[name]))
        return loadmat(file)[name]


def _read_exr(path: PathLike) -> np.ndarray:
    import OpenEXR

    os.stat(path)  # its own error for a missing file doesn't say so
    first, last = OpenEXR.File(os.fspath(path), header_only=True).header()["dataWindow"]
    _check_values(4 * prod(int(b) - int(a) + 1 for a, b in zip(first, last, strict=True)))
    channels = OpenEXR.File(os.fspath(path)).channels()
    return channels[_only(channels)].pixels


def read_heif(path: PathLike, *, depth: bool) -> Image.Image:
    """Return the upright picture or, with `depth`, the depth map that a phone embeds beside it."""
    import pillow_heif

    file = pillow_heif.open_heif(path)
    embedded = file.info.get("depth_images")
    if depth and not embedded and file.mode.startswith("RGB"):
        raise SeveralArrays("it is a photo with no embedded depth map")
    image = embedded[0] if depth and embedded else file[file.primary_index]
    _check_values(4 * prod(image.size))
    return image.to_pillow()


READERS: dict[str, Callable[[PathLike], np.ndarray]] = {
    ".npy": _read_npy,
    ".npz": _read_npz,
    ".mat": _read_mat,
    ".exr": _read_exr,
}
