"""Turn whatever a user passes into pixels, within the size limits."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from PIL import ExifTags, Image

# Also a torch tensor, which this package must not import.
Source: TypeAlias = "str | os.PathLike[str] | Image.Image | np.ndarray | Any"

MAX_PIXELS = 80_000_000
# No format that runs another program to decode (EPS), whatever the file's extension says.
FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM", "GIF")
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".pbm", ".gif", ".npy"}
)
_PLAIN_MODES = ("1", "L", "LA", "RGB", "RGBA", "I", "I;16", "I;16L", "I;16B", "I;16N", "F")
_CHANNEL_COUNTS = (1, 2, 3, 4)


@dataclass(frozen=True)
class Decoded:
    """Pixels as stored (H,W or H,W,C), a name for messages, and any EXIF orientation."""

    pixels: np.ndarray
    name: str
    orientation: int | None = None


def decode(source: Source, role: str) -> Decoded:
    """Read a path, a Pillow image, an array or a tensor. `role` says what it is, for messages."""
    if isinstance(source, str | os.PathLike):
        name = f"{role} {os.fspath(source)}"
        with _naming_errors(name):
            if os.fspath(source).lower().endswith(".npy"):
                # Mapped, so that the shape is checked before anything is allocated.
                pixels = np.lib.format.open_memmap(source, mode="r")
            else:
                return _decode_file(source, name)
        return Decoded(np.array(_as_image_array(pixels, name)), name)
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
    return Decoded(_as_image_array(np.asarray(source), name), name)


@contextmanager
def _naming_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise ValueError(f"{name}: larger than the limit of {MAX_PIXELS:,} pixels") from error
    except Image.UnidentifiedImageError as error:
        raise OSError(f"{name}: empty, or not an image in a known format ({', '.join(FORMATS)})") from error
    except (OSError, ValueError, SyntaxError, EOFError, OverflowError) as error:
        if isinstance(error, OSError) and error.errno:
            raise type(error)(f"{name}: {error.strerror}") from error
        raise OSError(f"{name}: not a whole, readable image ({error})") from error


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
    return Decoded(pixels, name, decoded.orientation)


def _raw_mode(image: Any) -> str:
    arguments = image.tile[0].args if image.tile else ""
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _decode_image(image: Image.Image, name: str) -> Decoded:
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    image.load()  # before the tag is read: Pillow turns a TIFF upright here and drops its tag
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    if image.mode not in _PLAIN_MODES:
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    pixels = np.asarray(image)
    if not pixels.size:
        raise ValueError("it has no pixels")
    return Decoded(pixels, name, orientation if orientation in range(1, 9) else None)


def _as_image_array(pixels: np.ndarray, name: str) -> np.ndarray:
    if pixels.dtype.kind not in "buif":
        raise ValueError(f"{name}: expected a path, an image or an array of numbers, got {pixels.dtype}")
    shape = pixels.shape
    if pixels.ndim == 4 and shape[0] == 1:
        pixels = pixels[0]
    if pixels.ndim == 3 and pixels.shape[2] not in _CHANNEL_COUNTS:
        pixels = np.moveaxis(pixels, 0, 2)
    if pixels.ndim not in (2, 3) or not pixels.size or (pixels.ndim == 3 and pixels.shape[2] > 4):
        raise ValueError(f"{name}: expected one image, shaped H,W or H,W,C or C,H,W, got {shape}")
    if pixels.shape[0] * pixels.shape[1] > MAX_PIXELS:
        raise ValueError(f"{name}: {shape} is larger than the limit of {MAX_PIXELS:,} pixels")
    return pixels[..., 0] if pixels.shape[2:] == (1,) else pixels


def split_alpha(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the grey (H,W) or colour (H,W,3) part, and the alpha channel if there is one."""
    if pixels.shape[2:] == (2,):
        return pixels[..., 0], pixels[..., 1]
    if pixels.shape[2:] == (4,):
        return pixels[..., :3], pixels[..., 3]
    return pixels, None


def is_grey(colour: np.ndarray) -> bool:
    """Whether three channels are equal, give or take what lossy compression adds."""
    step = max(1, min(colour.shape[:2]) // 128)
    sample = np.nan_to_num(colour[::step, ::step].astype(np.float64), posinf=0, neginf=0)
    return bool(np.ptp(sample, axis=2).mean() <= 0.008 * np.abs(sample).max())


def to_8bit(pixels: np.ndarray, name: str) -> np.ndarray:
    """Convert brightness in [0, 1], [0, 255] or 16 bits to uint8."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype == bool:
        return (pixels != 0).astype(np.uint8) * 255
    low, high = float(pixels.min()), float(pixels.max())
    if not np.isfinite([low, high]).all():
        raise ValueError(f"{name}: contains NaN or infinity")
    floats = pixels.dtype.kind == "f"
    # Floats may overshoot their range a little, as they do after a bicubic resize.
    scales, slack = ((1, 255), 0.25) if floats else ((255, 65535), 0)
    for scale in scales:
        if low >= -slack * min(scale, high) and high <= (1 + slack) * scale:
            return np.rint(pixels.astype(np.float32) * (255 / scale)).clip(0, 255).astype(np.uint8)
    raise ValueError(
        f"{name}: values run from {low:g} to {high:g}; expected 0 to 1, 0 to 255 or 16-bit integers, "
        "with no mean subtracted"
    )
