import shutil
from contextlib import nullcontext

import pytest
import torch
from helpers import save, scene, write_data_set
from hypothesis import given
from hypothesis import strategies as st

from rgbd_sod import Folders, SaliencyDataset
from rgbd_sod.data.augment import AUGMENTATIONS
from rgbd_sod.data.folders import find_samples, match_samples
from rgbd_sod.data.layout import found_layout


@pytest.mark.parametrize(
    "folders",
    [
        ("images", "Depths", "MASKS"),
        ("test_images", "test_depth", "test_masks"),
        ("rgb", "depth_images", "ground_truth"),
    ],
)
def test_folders_are_recognised(tmp_path, folders):
    (sample,) = find_samples(write_data_set(tmp_path, 1, folders))
    assert (sample.photo.parent.name, sample.depth.parent.name, sample.mask.parent.name) == folders


def test_files_pair_by_name(data):
    (data / "depth/1.png").rename(data / "depth/1_Depth.PNG")
    (data / "GT/2.png").rename(data / "GT/2_GT.bmp")
    (data / "RGB/3.png").rename(data / "RGB/3_rgb.jpg")
    for junk in ("Thumbs.db", ".DS_Store", "._0.png"):
        (data / "RGB" / junk).touch()
    assert [{p.name[0] for p in (s.photo, s.depth, s.mask)} for s in find_samples(data)] == [{i} for i in "01234"]


def test_one_folder_may_hold_everything(tmp_path):
    for ending, pixels in zip(("_color", "_depth", "_mask"), scene(), strict=True):
        save(tmp_path / f"a{ending}.png", pixels)
    (sample,) = find_samples(tmp_path)
    assert (sample.photo.stem, sample.depth.stem, sample.mask.stem) == ("a_color", "a_depth", "a_mask")
    assert len(find_samples(tmp_path, use_depth=False)) == 1


@pytest.mark.parametrize("folder", ["RGB", "depth", "GT"])
@pytest.mark.parametrize("fault", ["missing", "doubled", "misnamed"])
def test_a_mismatch_is_an_error_that_lists_it(data, folder, fault):
    path = data / folder / "3.png"
    if fault != "missing":
        shutil.copy(path, path.with_name("3.bmp" if fault == "doubled" else "three.png"))
    if fault != "doubled":
        path.unlink()
    with pytest.raises(ValueError, match=r"3\.png"):
        find_samples(data)


def test_an_unrecognised_folder_might_be_depth(data):
    (data / "depth").rename(data / "kinect")
    with pytest.raises(ValueError, match="kinect"):
        find_samples(data)
    assert find_samples(data, use_depth=False)[0].depth is None
    assert find_samples(Folders(data / "RGB", data / "kinect", data / "GT"))[0].depth == data / "kinect/0.png"


def test_names_choose_from_several_data_sets(data, tmp_path):
    other = write_data_set(tmp_path / "other", 2, first=7)
    (data / "GT/0.png").unlink()  # not listed, so it doesn't matter
    (tmp_path / "split.txt").write_bytes(b"\xef\xbb\xbf1\r\n\r\nRGB/8.jpg \r\n")
    assert [sample.name for sample in find_samples([data, other], names=tmp_path / "split.txt")] == ["1", "8"]
    with pytest.raises(ValueError, match="nine"):
        find_samples([data, other], names=["1", "nine"])


@pytest.mark.parametrize("augment", [True, *AUGMENTATIONS])
def test_augmentation_keeps_the_three_aligned(data, augment):
    for rgb, depth, mask in list(SaliencyDataset(data, 48, augment)) * 2:
        assert rgb.shape == (3, 48, 48) and set(mask.unique().tolist()) == {0, 1}
        assert ((rgb[0] > 0.6) != mask).float().mean() < 0.02
        assert ((depth < 0.3) != mask).float().mean() < 0.03


def test_a_transform_is_applied_and_checked(data):
    flipped = SaliencyDataset(data, 48, transform=lambda *planes: [x.flip(1) for x in planes])[0]
    assert all(
        torch.equal(ours, plain.flip(1)) for ours, plain in zip(flipped, SaliencyDataset(data, 48)[0], strict=True)
    )
    with pytest.raises(ValueError, match="transform must give"):
        SaliencyDataset(data, 48, transform=lambda rgb, depth, mask: rgb)[0]
    with pytest.raises(ValueError, match="transform="):
        SaliencyDataset(data, 48, augment=lambda *planes: planes)


def test_images_in_subfolders_count(data):
    for folder in ("RGB", "depth", "GT"):
        (data / folder / "day2").mkdir()
        for name in "123":
            (data / folder / f"{name}.png").rename(data / folder / f"day2/{int(name) - 1}.png")
    assert sorted(sample.name for sample in find_samples(data)) == ["0", "4", "day2/0", "day2/1", "day2/2"]
    assert [sample.name for sample in find_samples(data, names=["RGB/day2/0.png"])] == ["day2/0"]
    assert [sample.name for sample in find_samples(data, names=["0", "day2/1"])] == ["0", "day2/1"]


def test_two_splits_are_not_taken_as_one(tmp_path):
    for split in ("train", "test"):
        write_data_set(tmp_path / split, 1)
    with pytest.raises(ValueError, match="more than one split"):
        find_samples(tmp_path)


def test_photos_are_found_wherever_they_lie_and_whatever_they_are_called(tmp_path):
    names = ["a.jpg", "face_mask.jpg", "images/logo.jpg"]
    for name in names:
        save(tmp_path / name, scene()[0])
    assert {s.photo for s in find_samples(tmp_path, masks="ignored")} == {tmp_path / name for name in names}


@pytest.mark.parametrize("names", [("a.png", "a_z.png"), ("left/z.png", "kinect/z.png")])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_depth_under_a_name_that_says_nothing_is_not_a_photo(tmp_path, names, dtype):
    save(tmp_path / names[0], scene()[0])
    save(tmp_path / names[1], (scene()[1] // 16).astype(dtype))
    with pytest.raises(ValueError, match=f"look like depth.*{names[1]}"):
        find_samples(tmp_path, masks="ignored")


def test_an_association_file_pairs_timestamps(tmp_path):
    for folder, times, plane in ("rgb", ("1.10", "1.20"), 0), ("depth", ("1.11", "1.19"), 1):
        for time in times:
            save(tmp_path / folder / f"{time}.png", scene()[plane])
    lines = "# rgb depth\n1.10 rgb/1.10.png 1.11 depth/1.11.png\n1.19 depth/1.19.png 1.20 rgb/1.20.png\n"
    (tmp_path / "associate.txt").write_text(lines)
    assert [(s.name, s.depth.stem) for s in find_samples(tmp_path, masks="ignored")] == [
        ("1.10", "1.11"),
        ("1.20", "1.19"),
    ]


@pytest.mark.parametrize(
    "line, chosen",
    [
        ("A/RGB/0.png", ["A/0"]),
        ("/elsewhere/B/RGB/1.png", ["B/1"]),
        ("A\\RGB\\1.jpg", ["A/1"]),
        ("A/RGB/0.png,B/RGB/1.png", ["A/0", "B/1"]),
        ("B/RGB/0.png B/depth/0.png B/GT/0.png", ["B/0"]),
        ("0.png, 1.png", ["A/0", "A/1", "B/0", "B/1"]),
        ("cafe\u0301 1,2", ["A/caf\xe9 1,2"]),
        ("A/RGB/caf\xe9 1,2.png", ["A/caf\xe9 1,2"]),
        ("C/RGB/0.png", None),
        ("A/RGB/0.png,A/RGB/7.png", None),
    ],
)
def test_what_a_line_of_names_picks(tmp_path, line, chosen):
    both = [write_data_set(tmp_path / name, 2) for name in "AB"]
    for folder, accented in ("RGB", "\xe9"), ("depth", "e\u0301"), ("GT", "\xe9"):
        shutil.copy(tmp_path / f"A/{folder}/0.png", tmp_path / f"A/{folder}/caf{accented} 1,2.png")
    with nullcontext() if chosen else pytest.raises(ValueError, match="listed names"):
        assert [f"{s.photo.parts[-3]}/{s.name}" for s in find_samples(both, names=[line])] == chosen


WORDS = {"photo": ["rgb", "color", "Image"], "depth": ["depth", "Depth", "disparity"], "mask": ["mask", "GT", "label"]}
PATTERNS = [
    "{word}/{below}{id}",
    "{word}s/{below}{word}{id}",
    "{below}{id}_{word}",
    "{below}{word}-{id}",
    "{below}{word}/{id}",
]


@given(
    st.sampled_from(PATTERNS),
    st.fixed_dictionaries({role: st.sampled_from(words) for role, words in WORDS.items()}),
    st.sets(
        st.tuples(st.sampled_from(["", "day2/", "a/b/"]), st.sampled_from(["1", "01", "10", "7x"])),
        min_size=1,
        max_size=4,
    ),
    st.randoms(),
)
def test_every_image_is_used_in_its_role_or_named_in_an_error(tmp_path_factory, pattern, words, ids, chance):
    root, truth, whole = tmp_path_factory.mktemp("generated"), {}, chance.random() < 0.5
    for below, number in sorted(ids):
        for role, pixels in zip(WORDS, scene(height=8, width=8), strict=True):
            for suffix in [".png"] if whole else chance.choice([[".png"]] * 4 + [[], [".png", ".tif"]]):
                truth[save(root / (pattern.format(word=words[role], below=below, id=number) + suffix), pixels)] = (
                    role,
                    below,
                    number,
                )
    if not whole and chance.random() < 0.3:
        truth[save(root / chance.choice(["stray.png", "more/stray.png"]), scene()[0])] = "photo", "", "stray"
    samples, faults = match_samples(found_layout(root, use_depth=True), use_depth=True, use_masks=True)
    for sample in samples:
        assert all(truth[path] == (role, *truth[sample.photo][1:]) for role in WORDS if (path := getattr(sample, role)))
    assert {path for sample in samples for path in sample.files} | {fault.path for fault in faults} == set(truth)
    assert not whole or (len(samples) == len(ids) and not faults)
