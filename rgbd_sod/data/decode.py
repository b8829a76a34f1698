"""Turn whatever a user passes into pixels, within the size limits."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from PIL import ExifTags, Image

from .._utils.extras import install_advice
from .containers import READERS, SeveralArrays, read_heif
from .pixels import MAX_PIXELS, TooLarge, as_image_array

# Also a torch tensor, which this package must not import.
Source: TypeAlias = "str | os.PathLike[str] | Image.Image | np.ndarray | Any"

# No format that runs another program to decode (EPS), whatever the file's extension says.
FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM", "GIF", "AVIF")
_HEIF = (".heic", ".heif")
# Files that count as images in a folder. Even those that we can't read must fail by name, not go unnoticed.
_SHALLOW = (".jpg", ".jpeg", ".jfif", ".jpe", ".bmp", ".webp", ".gif", ".avif", *_HEIF)
_ANY_DEPTH = (".png", ".tif", ".tiff", ".ppm", ".pgm", ".pbm", ".pnm", ".pfm", *READERS)
_UNREADABLE = (".raw", ".dng", ".jxl", ".jp2", ".tga", ".cr2", ".nef", ".arw")
SUFFIXES = frozenset((*_SHALLOW, *_ANY_DEPTH, *_UNREADABLE))
_DEEP_MODES = ("I", "I;16", "I;16L", "I;16B", "I;16N", "F")
_PLAIN_MODES = ("1", "L", "LA", "RGB", "RGBA")


@dataclass(frozen=True)
class Decoded:
    """Pixels as stored (H,W or H,W,C), a name for messages, and any EXIF orientation and colour profile."""

    pixels: np.ndarray
    name: str
    orientation: int | None = None
    profile: bytes | None = None


def decode(source: Source, role: str) -> Decoded:
    """Read a path, a Pillow image, an array or a tensor. `role` says what it is: "photo", "depth", "mask" or "map"."""
    if isinstance(source, str | os.PathLike):
        name, suffix = f"{role} {os.fspath(source)}", os.path.splitext(source)[1].lower()
        with _naming_errors(name):
            if suffix in _HEIF:
                return _decode_image(read_heif(source, depth=role == "depth"), name)
            if suffix not in READERS:
                return _decode_file(source, name)
            pixels = READERS[suffix](source)
        return Decoded(np.array(as_image_array(pixels, name)), name)
    if isinstance(source, Image.Image):
        name = f"{role} {getattr(source, 'filename', '') or 'image'}"
        with _naming_errors(name):
            return _decode_image(source, name)
    name = f"{role} array"
    if hasattr(source, "detach"):
        source = source.detach().cpu()
        source = (source.float() if source.is_floating_point() else source).numpy()
    if np.ma.isMaskedArray(source):
        source = np.ma.filled(source.astype(np.float32), np.nan)
    return Decoded(as_image_array(np.asarray(source), name), name)


@contextmanager
def _naming_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (TooLarge, Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise ValueError(f"{name}: larger than the limit of {MAX_PIXELS:,} pixels") from error
    except SeveralArrays as error:
        raise ValueError(f"{name}: {error}") from error
    except ModuleNotFoundError as error:
        raise OSError(f"{name}: {install_advice(error)}") from error
    except Image.UnidentifiedImageError as error:
        raise OSError(
            f"{name}: empty, or not an image in a known format. If it is raw values with no header, "
            "read them with numpy.fromfile and pass the array"
        ) from error
    except Exception as error:  # a decoder that meets a damaged file can raise nearly anything
        if isinstance(error, OSError) and error.errno:
            raise type(error)(f"{name}: {error.strerror}") from error
        raise OSError(f"{name}: not a whole, readable image ({error})") from error


def stored_mode(path: "str | os.PathLike[str]") -> str | None:
    """Pillow's mode for a file, from its header; None if it has none."""
    with suppress(OSError, ValueError), _naming_errors(""), Image.open(path, formats=FORMATS) as image:
        return image.mode
    return None


def is_measurement_file(path: "str | os.PathLike[str]") -> bool:
    """Whether a file holds one channel of more than 8 bits, as depth does and photos seldom do."""
    if (suffix := os.path.splitext(path)[1].lower()) in READERS:
        with suppress(OSError, ValueError):
            pixels = decode(path, "photo").pixels
            return pixels.ndim == 2 and pixels.itemsize > 1
    return suffix in _ANY_DEPTH and stored_mode(path) in _DEEP_MODES


def _decode_file(path: "str | os.PathLike[str]", name: str) -> Decoded:
    with Image.open(path, formats=FORMATS) as image:
        deep_colour = image.mode in ("RGB", "RGBA") and ";16" in _raw_mode(image)
        deep_colour &= image.format in ("PNG", "TIFF") and not _raw_mode(image).startswith("LA")
        decoded = _decode_image(image, name)
    if not deep_colour:
        return decoded
    # Pillow keeps only the high byte of 16-bit colour, which would crush depth saved as three equal
    # channels. Decoding again with the opposite byte order yields the low byte.
    with Image.open(path, formats=FORMATS) as image:
        raw_mode = _raw_mode(image)
        swapped = raw_mode[:-1] + ("L" if raw_mode.endswith("B") else "B")
        image.tile = [
            tile._replace(args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped)
            for tile in image.tile
        ]
        pixels = decoded.pixels.astype(np.uint16) << 8 | np.asarray(image)
    return Decoded(pixels, name, decoded.orientation, decoded.profile)


def _raw_mode(image: Any) -> str:
    arguments = image.tile[0].args if image.tile else ""
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _decode_image(image: Image.Image, name: str) -> Decoded:
    if image.width * image.height > MAX_PIXELS:
        raise TooLarge
    image.load()  # before the tag is read: Pillow turns a TIFF upright here and drops its tag
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    profile = image.info.get("icc_profile") or b""
    if image.mode not in _DEEP_MODES and (image.mode not in _PLAIN_MODES or "transparency" in image.info):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    pixels = np.asarray(image)
    if not pixels.size:
        raise ValueError("it has no pixels")
    # Grey and CMYK profiles don't describe the RGB pixels that are passed on.
    return Decoded(
        pixels,
        name,
        orientation if orientation in range(1, 9) else None,
        profile if profile[16:20] == b"RGB " else None,
    )
