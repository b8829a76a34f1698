"""Depth and masks as cameras, renderers and other tools write them."""

import sys

import numpy as np
import OpenEXR
import pillow_heif
import pytest
from helpers import save, scene
from PIL import Image
from scipy.io import savemat

from rgbd_sod import preprocess, read_pair
from rgbd_sod.data.masks import read_map, read_mask

PHOTO, DEPTH, MASK = scene(height=128, width=128)
ROWS = np.arange(128)[:, None] + np.zeros(128, int)
SLANTED = np.where(MASK, 800 + 2 * ROWS, DEPTH).astype(np.uint16)


def scaled(depth, photo=PHOTO):
    return preprocess(photo, depth, 128)[1][0].numpy()


def same(first, second):
    return np.abs(first - second).mean() < 0.03


@pytest.mark.parametrize("nothing", [0, np.inf, np.nan, 1e10, 65535, 10_000])
def test_a_renderers_background_lies_clear_of_the_object(nothing):
    depth = np.where(MASK, SLANTED, nothing)
    row, column = np.argwhere(MASK).mean(0).astype(int)
    depth[row : row + 3, column : column + 3] = nothing
    result = scaled(depth)
    gap = np.abs(result[~MASK].mean() - result[MASK]).min()
    assert gap > 0.3 and np.ptp(result[MASK]) > 0.4 and not result[~MASK].std()


def test_a_skys_zero_disparity_is_the_far_end():
    disparity = np.where(MASK, 60.0, (ROWS - 60).clip(0) * 0.8)
    result = scaled(disparity)
    assert result[disparity == 0].max() < result[disparity > 0].min() - 0.3


@pytest.mark.parametrize("code", [0, 2047, 4095, 9999, 1e10])
@pytest.mark.parametrize("holes", [np.s_[:, :10], np.s_[::7, ::5], np.s_[100:125, 5:30]])
def test_a_repeated_extreme_value_is_a_hole(code, holes):
    clean = SLANTED / 3
    depth = clean.copy()
    depth[holes] = code
    assert same(scaled(depth), scaled(clean))


def test_a_flat_near_object_in_disparity_is_no_hole():
    assert scaled(np.where(MASK, 200.0, 20 + ROWS / 10))[MASK].min() == 1


def test_low_8_bit_disparity_is_read():
    disparity = (30_000 // SLANTED).astype(np.uint8)
    assert disparity.max() < 40 and np.allclose(scaled(disparity), disparity / 255)


def write_exr(path, **channels):
    OpenEXR.File({}, {name: pixels.astype(np.float16) for name, pixels in channels.items()}).write(str(path))


@pytest.mark.parametrize(
    "name, write",
    [("a.npz", np.savez_compressed), ("a.mat", lambda path, **arrays: savemat(path, arrays)), ("a.exr", write_exr)],
)
def test_containers(tmp_path, name, write):
    write(tmp_path / name, Z=SLANTED)
    assert same(scaled(tmp_path / name), scaled(SLANTED))
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:200])
    with pytest.raises(OSError, match=name):
        scaled(tmp_path / name)
    write(tmp_path / name, first=SLANTED, second=DEPTH)
    with pytest.raises(ValueError, match="first, second"):
        scaled(tmp_path / name)


@pytest.mark.parametrize("header", [b"{'descr': '<f4', 'shape': (3,", b"{'descr': (", b"[1]", b"{'a': '''"])
def test_a_damaged_npy_header_is_named(tmp_path, header):
    (tmp_path / "bad.npy").write_bytes(b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header)
    with pytest.raises(OSError, match=r"bad\.npy"):
        scaled(tmp_path / "bad.npy")


FAR_ROOM = (7000 + 15 * ROWS + np.arange(128) - 1500 * MASK).astype(np.uint16)
LOW, HIGH = (SLANTED & 255).astype(np.uint8), (SLANTED >> 8).astype(np.uint8)


@pytest.mark.parametrize(
    "depth, cause",
    [
        (SLANTED.byteswap(), "wrong order"),
        (FAR_ROOM << 3 | FAR_ROOM >> 13, "rotated"),
        (np.dstack([HIGH, LOW]), "packed"),
        (np.dstack([LOW, HIGH, 0 * LOW]), "packed"),
    ],
)
def test_wrapped_and_packed_depth_is_refused(depth, cause):
    with pytest.raises(ValueError, match=cause):
        scaled(depth)


def test_depth_that_uses_all_16_bits_is_not_taken_for_wrapped():
    assert same(scaled((SLANTED - 800) * 32), scaled(SLANTED))


def test_bare_bytes_are_refused_with_a_way_out(tmp_path):
    SLANTED.tofile(tmp_path / "depth.raw")
    with pytest.raises(OSError, match="pass the array"):
        scaled(tmp_path / "depth.raw")


def test_phone_formats(tmp_path, monkeypatch):
    pillow_heif.from_pillow(Image.fromarray(PHOTO)).save(tmp_path / "a.heic", quality=90)
    for path in (tmp_path / "a.heic", save(tmp_path / "a.avif", PHOTO)):
        assert same(read_pair(path).photo / 255, PHOTO / 255)
    with pytest.raises(ValueError, match="no embedded depth"):
        scaled(tmp_path / "a.heic")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(OSError, match=r"a\.heic.*\[formats\]"):
        read_pair(tmp_path / "a.heic")


@pytest.mark.parametrize("colour", [PHOTO * (ROWS > 64)[..., None], 255 * (ROWS > 64), 0 * PHOTO + 255])
def test_in_a_cutout_alpha_decides(colour):
    cutout = np.dstack([colour, 255 * MASK]).astype(np.uint8)
    assert np.array_equal(read_mask(cutout), MASK) and np.array_equal(read_map(cutout), 255 * MASK)


def test_a_transparent_margin_around_a_mask_is_only_background():
    assert np.array_equal(read_mask(np.dstack([255 * MASK, 255 * (ROWS > 3)]).astype(np.uint8)), MASK)


def test_the_shared_captures(shared):
    folder, photo = shared / "inputs/captures", shared / "inputs/photo.jpg"
    for name in ("depth_archive.npz", "depth_matlab.mat", "depth_half.exr"):
        assert same(scaled(folder / name, photo), scaled(shared / "inputs/depth_mm.png", photo))
    assert same(*(scaled(folder / name, photo) for name in ("depth_kinect_2047_holes.png", "reference_kinect_raw.png")))
    for name in ("depth_render_background_zero.png", "depth_render_background_1e10.npy"):
        depth = scaled(folder / name, photo)
        assert np.median(depth) == 1 and depth[depth < 0.6].std() > 0.1
    assert scaled(folder / "disparity_8bit_low.png", photo).max() > 0.1
    for name in (
        "bits_rotated.png",
        "little_endian.pgm",
        "bytes_in_grey_alpha.png",
        "packed_24bit.png",
        "headerless.raw",
    ):
        with pytest.raises((OSError, ValueError), match=f"{name}.*pass"):
            scaled(folder / f"depth_{name}", photo)
    truth = read_mask(folder / "reference_mask.png")
    for name in ("mask_cutout.png", "map_in_alpha.png"):
        assert np.array_equal(read_mask(folder / name), truth) and np.array_equal(read_map(folder / name) > 127, truth)
    portrait = read_pair(*[folder / "portrait_with_depth.heic"] * 2)
    assert portrait.depth.std() > 10 and portrait.depth.size < portrait.photo.size / 3
