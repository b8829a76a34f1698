"""The samples that the robust mix makes up."""

import pytest
import torch

from rgbd_sod import SaliencyDataset
from rgbd_sod.training.scenes import composites, robust_mix


@pytest.fixture
def batch(data):
    dataset = SaliencyDataset(data, 64)
    return [torch.stack(planes).repeat(24, 1, 1, 1) for planes in zip(*dataset, strict=True)]


def mean_within(values, region):
    return (values * region).sum((1, 2, 3)) / region.sum((1, 2, 3))


@pytest.mark.parametrize("real", [True, False])
def test_the_mix_stays_in_range_and_covers_its_cases(batch, real):
    rgb, depth, mask = planes = robust_mix(batch[0], batch[1] * real, batch[2], spoil_share=0.1)
    assert all(
        new.shape == old.shape and 0 <= new.min() <= new.max() <= 1 for new, old in zip(planes, batch, strict=True)
    )
    unchanged, dark = (mask == batch[2]).flatten(1).all(1), rgb.mean((1, 2, 3)) < 0.08
    near_is_bright = mean_within(depth, mask) > depth.mean((1, 2, 3))
    cases = [dark, dark & (rgb.amax((1, 2, 3)) > 0.5), depth.amax((1, 2, 3)) == 0, near_is_bright, ~near_is_bright]
    assert all(case.any() for case in cases) and 0.55 < unchanged.float().mean() < 0.85


@pytest.mark.parametrize("shape", [(1, 32, 32), (3, 33, 75)])
def test_any_batch_can_be_mixed(shape):
    count, *size = shape
    for _ in range(20):
        planes = robust_mix(
            torch.rand(count, 3, *size), torch.zeros(count, 1, *size), torch.ones(count, 1, *size) * (count > 1), 0.5
        )
        assert all(x.isfinite().all() and list(x.shape[2:]) == size for x in planes)


def test_in_a_crowd_only_depth_tells_which_copy_counts(batch):
    rgb, _, mask = batch
    photo, nearness, target = composites.crowd(rgb, mask, torch.zeros_like(rgb), torch.zeros_like(mask))
    looks_alike = (photo - torch.tensor([230, 90, 40]).view(3, 1, 1) / 255).abs().amax(1, keepdim=True) < 0.02
    others = looks_alike & (target < 0.01)
    crowded = others.sum((1, 2, 3)) > 20
    assert crowded.float().mean() > 0.5 and target.amax((1, 2, 3)).min() > 0.5
    assert (mean_within(nearness, target > 0.99) > mean_within(nearness, others) + 0.05)[crowded].float().mean() > 0.95
    assert (others.sum((1, 2, 3)) > target.sum((1, 2, 3))).float().mean() > 0.3


@pytest.mark.parametrize("already_two", [False, True])
def test_a_bystander_is_in_the_photo_and_the_depth_but_not_the_mask(already_two):
    mask = torch.zeros(96, 1, 64, 64)
    mask[..., 16:48, 8:26] = 1
    mask[..., 16:48, 38:56] = already_two
    rgb = mask.expand(-1, 3, -1, -1)
    photo, nearness, target = composites.bystander(rgb, mask, rgb, mask)
    other = (photo[:, :1] > 0.99) & (target < 0.01)
    alone = other.any(3).any(2).flatten()
    assert 0.65 < alone.float().mean() < 0.95 and torch.equal(photo, rgb) == already_two
    assert (mean_within(nearness, target > 0.99) > mean_within(nearness, other) + 0.1)[alone].all()
    on_the_left = target[..., :32].sum((1, 2, 3)) > target[..., 32:].sum((1, 2, 3))
    assert 0.3 < on_the_left[alone].float().mean() < 0.7


def test_things_on_a_table_are_small_and_stand_out_of_it(batch):
    rgb, _, mask = batch
    _, nearness, target = composites.table(rgb, mask, rgb.flip(0), mask.flip(0))
    around = torch.max_pool2d(target, 5, 1, 2) * (target == 0)
    assert target.mean() < 0.1 and (mean_within(nearness, target) > mean_within(nearness, around)).float().mean() > 0.85


def test_an_empty_scene_holds_none_of_the_object(batch):
    rgb, _, mask = batch
    photo, _, target = composites.empty(torch.where(mask > 0, torch.nan, rgb), mask)
    assert not target.any() and photo.isfinite().all()
