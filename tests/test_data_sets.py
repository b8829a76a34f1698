import shutil

import pytest
import torch
from helpers import save, scene, write_data_set

from rgbd_sod import Folders, SaliencyDataset
from rgbd_sod.data.augment import AUGMENTATIONS
from rgbd_sod.data.folders import find_samples
from rgbd_sod.training.robust_mix import robust_mix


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


def test_the_robust_mix_stays_in_range_and_covers_its_cases(data):
    dataset, seen = SaliencyDataset(data, 48), set()
    for draw in range(200):
        rgb, depth, mask = dataset[0]
        rgb, depth, mask = planes = robust_mix(rgb, depth * (draw % 2), mask, lambda: dataset[1], 0.2)
        assert all(plane.shape[1:] == (48, 48) and 0 <= plane.min() <= plane.max() <= 1 for plane in planes)
        cases = {"dark": rgb.max() < 0.2, "no depth": not depth.any(), "empty": not mask.any()}
        seen |= {name for name, holds in cases.items() if holds}
        assert not mask.any() or torch.equal(mask, dataset[0][2])
    assert seen == {"dark", "no depth", "empty"}
