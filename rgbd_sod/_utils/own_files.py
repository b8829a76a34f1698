"""Replace only files that we wrote ourselves, and that nobody has changed since."""

import json
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from .atomic import replacing, write_bytes
from .checks import listing

SIGNATURE = "rgbd_sod"
_JSON_START = json.dumps({"software": SIGNATURE}, indent=2).encode().removesuffix(b"\n}")
# Tables have nowhere to sign, so a hidden file beside them lists their checksums.
MANIFEST = ".rgbd_sod.json"


def _manifest(folder: Path) -> dict[str, list[int]]:
    return json.loads((folder / MANIFEST).read_bytes()) if (folder / MANIFEST).exists() else {}


def is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(2**16)  # a colour profile may come first
        if path.suffix.lower() == ".png" and (not start or f"tEXtSoftware\0{SIGNATURE}".encode() in start):
            return True
        if start.startswith(_JSON_START):
            return True
        return zlib.crc32(start + file.read()) in _manifest(path.parent).get(path.name, ())


def refuse_foreign(paths: Iterable[Path]) -> None:
    if foreign := [path for path in paths if path.exists() and not is_ours(path)]:
        raise FileExistsError(
            f"not overwriting what rgbd-sod did not write, or what was edited since: {listing(foreign, 3)}. "
            "Choose another output"
        )


def write_picture(path: Path, picture: Image.Image) -> None:
    signed = PngInfo()
    signed.add_text("Software", SIGNATURE)
    with replacing(path) as partial:
        picture.save(partial, "PNG", compress_level=1, pnginfo=signed)


def write_json(path: Path, fields: Mapping[str, object]) -> None:
    write_bytes(path, json.dumps({"software": SIGNATURE, **fields}, indent=2).encode() + b"\n")


def write_texts(folder: Path, texts: Mapping[str, str]) -> None:
    """Write UTF-8 files by name. The manifest also keeps each one's last checksum, in case we are killed between."""
    contents = {name: text.encode(errors="backslashreplace") for name, text in texts.items()}
    manifest = _manifest(folder)
    manifest |= {name: [zlib.crc32(content), *manifest.get(name, [])[:1]] for name, content in contents.items()}
    write_bytes(folder / MANIFEST, json.dumps(manifest).encode())
    for name, content in contents.items():
        write_bytes(folder / name, content)
