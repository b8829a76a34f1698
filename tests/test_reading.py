import io
import struct
import zlib

import cv2
import numpy as np
import pytest
import torch
from helpers import python, save, scene
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from rgbd_sod import preprocess, read_pair
from rgbd_sod.data.alignment import upright
from rgbd_sod.data.decode import decode
from rgbd_sod.data.masks import read_mask

PHOTO, DEPTH, MASK = scene()
GREY_DEPTH = np.rint(255 * (DEPTH - 900.0) / (DEPTH.max() - 900)).astype(np.uint8)


def assert_like_clean(photo=PHOTO, depth=DEPTH, clean=(PHOTO, DEPTH), **options):
    for ours, expected in zip(preprocess(photo, depth, 64, **options), preprocess(*clean, 64), strict=True):
        assert ours.dtype == torch.float32 and ours.shape == expected.shape
        assert (ours - expected).abs().mean() < 0.03


def with_holes(value, dtype):
    depth = DEPTH.astype(dtype)
    depth[5:15, 5:30] = depth[::7, ::5] = value
    return depth


def tag(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return exif


DEPTHS = {
    "metres": DEPTH / 1000,
    "half floats": (DEPTH / 1000).astype(np.float16),
    "under a metre": with_holes(0, float) / 3000,
    "zero holes": with_holes(0, np.uint16),
    "saturated holes": with_holes(65535, np.uint16),
    "nan holes": with_holes(np.nan, np.float32),
    "infinite holes": with_holes(np.inf, np.float32),
    "minus one holes": with_holes(-1, np.int16),
    "masked": np.ma.masked_equal(with_holes(7, np.uint16), 7),
    "stray readings": np.where(np.arange(DEPTH.size).reshape(DEPTH.shape) % 500, DEPTH, 40000),
    "low resolution": DEPTH[::2, ::2],
    "big-endian": DEPTH.astype(">u2"),
    "column-major": np.asfortranarray(DEPTH),
    "one channel": DEPTH[..., None],
    "8-bit": GREY_DEPTH,
    "three channels": np.dstack([GREY_DEPTH] * 3),
    "four channels": np.dstack([GREY_DEPTH] * 3 + [np.full_like(GREY_DEPTH, 255)]),
    "tensor": torch.tensor(DEPTH / 1000, requires_grad=True)[None],
    "pillow": Image.fromarray(DEPTH),
}
PHOTOS = {
    "unit floats": PHOTO / 255,
    "floats to 255": PHOTO.astype(np.float32),
    "int64": PHOTO.astype(np.int64),
    "16-bit": PHOTO.astype(np.uint16) * 257,
    "tensor": torch.tensor(PHOTO).permute(2, 0, 1).bfloat16()[None] / 255,
    "negative strides": PHOTO[::-1].copy()[::-1],
    **{mode: Image.fromarray(PHOTO).convert(mode) for mode in ("RGBA", "CMYK", "YCbCr")},
    "palette": Image.fromarray(PHOTO).quantize(),
}


@pytest.mark.parametrize("kind", DEPTHS)
def test_depth_of_every_kind_reads_alike(kind):
    assert_like_clean(depth=DEPTHS[kind])


@pytest.mark.parametrize("kind", PHOTOS)
def test_photos_of_every_kind_read_alike(kind):
    assert_like_clean(photo=PHOTOS[kind])


@pytest.mark.parametrize("suffix", ["png", "tiff"])
def test_16_bit_depth_saved_as_three_channels_keeps_every_bit(tmp_path, suffix):
    cv2.imwrite(str(tmp_path / f"depth.{suffix}"), np.dstack([DEPTH] * 3))
    assert np.array_equal(read_pair(PHOTO, tmp_path / f"depth.{suffix}").depth, DEPTH)


def test_bgr_applies_to_arrays_only(tmp_path):
    assert_like_clean(photo=PHOTO[..., ::-1], channel_order="bgr")
    assert_like_clean(photo=save(tmp_path / "photo.png", PHOTO), channel_order="bgr")


def test_scaled_depth_passes_unchanged():
    photo, grey = np.zeros((64, 64, 3), np.uint8), np.random.default_rng(0).integers(0, 200, (64, 64), np.uint8)
    assert np.allclose(preprocess(photo, grey, 64)[1][0], grey / 255)
    assert np.allclose(preprocess(photo, grey / grey.max(), 64)[1][0], grey / grey.max())


@pytest.mark.parametrize("depth", [None, DEPTH * 0, DEPTH * np.nan, DEPTH * 0 + 1500])
def test_depth_that_says_nothing_is_zeros(depth):
    assert not preprocess(PHOTO, depth, 32)[1].any()


def test_sparse_readings_survive():
    photo, depth, _ = scene(height=480, width=640)
    sparse = np.zeros_like(depth)
    sparse[::10, ::10] = depth[::10, ::10]
    assert_like_clean(photo, sparse, clean=(photo, depth))


@given(st.integers(0, 999), st.floats(1e-3, 20), st.floats(0, 1), st.integers(32, 100))
def test_measured_depth_is_in_range_and_free_of_units(seed, scale, hole_share, size):
    depth = np.where(np.random.default_rng(seed).random(DEPTH.shape) < hole_share, np.nan, DEPTH)
    scaled = preprocess(PHOTO, depth * scale, size)[1]
    assert scaled.min() >= 0 and scaled.max() <= 1
    assert torch.allclose(scaled, preprocess(PHOTO, depth, size)[1], atol=1e-3)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_matches_pillow(tmp_path, orientation):
    path = save(tmp_path / "photo.png", PHOTO, exif=tag(orientation))
    assert np.array_equal(upright(PHOTO, orientation), ImageOps.exif_transpose(Image.open(path)))


def test_shape_tells_whether_depth_and_mask_turn_with_the_photo(tmp_path):
    path = save(tmp_path / "photo.jpg", np.rot90(PHOTO), exif=tag(6), quality=95)
    assert_like_clean(path, DEPTH)
    assert_like_clean(path, np.rot90(DEPTH))
    assert np.array_equal(read_mask(np.rot90(MASK), decode(path, "photo")), MASK)


def test_a_half_turn_needs_a_tag_on_the_depth(tmp_path):
    path = save(tmp_path / "photo.png", np.rot90(PHOTO, 2), exif=tag(3))
    with pytest.raises(ValueError, match="can't tell"):
        preprocess(path, DEPTH)
    assert_like_clean(path, save(tmp_path / "depth.png", np.rot90(DEPTH, 2).copy(), exif=tag(3)))


@pytest.mark.parametrize(
    "depth, cause",
    [
        (cv2.applyColorMap(GREY_DEPTH, cv2.COLORMAP_JET), "colour"),
        (DEPTH.T, "portrait"),
        (DEPTH[:40], "not aligned"),
        ((DEPTH >> 8).astype(np.uint8), "crushed"),
        (np.dstack([DEPTH * 0.1, DEPTH * -0.2, DEPTH]), "point cloud"),
        (np.ones((2, 60, 80, 3)), "one image"),
    ],
)
def test_bad_depth_is_refused_by_name(tmp_path, depth, cause):
    np.save(tmp_path / "bad.npy", depth)
    with pytest.raises(ValueError, match=f"bad.npy.*{cause}"):
        preprocess(PHOTO, tmp_path / "bad.npy")


def test_other_refusals():
    for arguments, cause in [
        ((DEPTH, PHOTO), "swapped"),
        ((PHOTO / 50 - 2,), "values run"),
        ((PHOTO, None, 8), "size"),
    ]:
        with pytest.raises(ValueError, match=cause):
            preprocess(*arguments)
    assert_like_clean(depth=np.repeat(DEPTH, 2, axis=1), stretch_depth=True)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP", "TIFF", "WEBP"])
@pytest.mark.parametrize("share", [0, 0.1, 0.7])
def test_a_cut_off_file_is_refused_by_name(tmp_path, format, share):
    Image.fromarray(PHOTO).save(whole := io.BytesIO(), format)
    (tmp_path / "cut.img").write_bytes(whole.getvalue()[: int(whole.tell() * share)])
    with pytest.raises(OSError, match=r"cut\.img"):
        preprocess(tmp_path / "cut.img")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [9_000, 12_000, 500_000])
def test_an_enormous_header_is_refused(tmp_path, side):
    png = bytearray(save(tmp_path / "huge.png", PHOTO).read_bytes())
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "huge.png").write_bytes(png)
    with pytest.raises(ValueError, match=r"huge\.png.*limit"):
        preprocess(tmp_path / "huge.png")


def test_npy_files_are_never_unpickled_or_trusted(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}], dtype=object))
    with (tmp_path / "huge.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)})
    for name in ("objects.npy", "huge.npy"):
        with pytest.raises(OSError, match=name):
            preprocess(PHOTO, tmp_path / name)


@pytest.mark.parametrize(
    "mask",
    [
        MASK,
        MASK.astype(np.uint8),
        MASK * 1.0,
        MASK.astype(np.uint16) * 65535,
        MASK * np.arange(1, 5).repeat(20).astype(np.uint8),
        np.where(MASK, 255, 128).astype(np.uint8),
        MASK[..., None] * np.uint8([128, 0, 0]),
        MASK[..., None] * np.uint8([0, 0, 0, 255]),
        Image.fromarray(MASK[..., None] * np.uint8([128, 0, 0])).quantize(),
    ],
)
def test_masks_of_every_kind_read_alike(mask):
    assert np.array_equal(read_mask(mask), MASK)


def test_reading_needs_no_torch():
    python("-c", "import sys, rgbd_sod as r; r.read_pair, r.evaluate_maps; assert 'torch' not in sys.modules")


def test_the_shared_inputs(shared):
    folder = shared / "inputs"
    photo, depth = clean = folder / "photo.jpg", folder / "depth_mm.png"
    for path in folder.glob("depth_*"):
        assert_like_clean(photo, path, clean)
    for path in folder.glob("photo_*"):
        assert_like_clean(path, depth, clean)
    for path in folder.glob("mask_*"):
        assert (read_mask(path) != read_mask(folder / "mask.png")).mean() < 0.001
    for path in folder.glob("bad_*"):
        with pytest.raises((OSError, ValueError), match=path.name):
            preprocess(*((path, depth) if "photo" in path.name else (photo, path)))
    with pytest.raises(ValueError, match="swapped"):
        preprocess(depth, photo)
