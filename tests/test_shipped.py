"""The weights in the package. These download their backbones once."""

import json
import runpy

import numpy as np
import pytest
import torch
from helpers import EXAMPLES, FIXTURES, load_shipped, python, same_weights, write_data_set
from PIL import Image
from skimage.data import astronaut, brick, gravel, stereo_motorcycle

import rgbd_sod
from rgbd_sod.zoo.records import WEIGHTS_FOLDER
from rgbd_sod.zoo.shipped import pretrained_state, trained_state

RECORDS = {record.name: record for record in rgbd_sod.weight_records()}


@pytest.fixture(scope="module", params=RECORDS)
def shipped(request):
    return load_shipped(request.param)


def test_the_output_is_what_was_released(shipped):
    photo, _, disparity = stereo_motorcycle()
    expected = json.loads((FIXTURES / "shipped_outputs.json").read_text())[shipped.origin.base_weights]
    cell_means = rgbd_sod.predict(shipped, photo, disparity).reshape(4, 125, 3, 247).mean((1, 3))
    assert cell_means.ravel() == pytest.approx(expected, abs=2e-3)
    assert not shipped.training and all(parameter.requires_grad for parameter in shipped.parameters())


def test_a_blank_wall_gives_an_almost_empty_map(shipped):
    wall = np.random.default_rng(0).normal(200, 2, (120, 160, 3)).astype(np.uint8)
    assert rgbd_sod.predict(shipped, wall, np.linspace(2, 2.2, 160) * np.ones((120, 1))).mean() < 0.02


@pytest.mark.parametrize("name", ["sidecar_sam2", "sidecar_dinov2s", "sidecar_mnv3", "rd3d_r50"])
def test_the_mask_follows_the_near_look_alike(name):
    model, (y, x) = load_shipped(name), np.mgrid[:240, :320]
    balls = [np.hypot(y - 120, x - centre) < radius for centre, radius in ((55, 35), (160, 45), (265, 30))]
    photo = np.where(np.any(balls, axis=0)[..., None], (220, 60, 40), (150, 160, 170)).astype(np.uint8)
    for near in (balls[0], balls[2]):
        depth = np.select([near, np.any(balls, axis=0)], [1200, 2600], 4000 - y).astype(np.uint16)
        found = rgbd_sod.predict(model, photo, depth) > 0.5
        assert (found & near).sum() > 0.8 * (found | near).sum()


@pytest.mark.parametrize("name", rgbd_sod.list_models(pretrained=True))
def test_the_record_holds_the_default_weights_scores(shared, name):
    shipped = load_shipped(name)
    scores = rgbd_sod.evaluate(shipped, shared / "data/RGBD-25", boundary_f=True)
    recorded = RECORDS[shipped.origin.base_weights].scores["RGBD-25"]
    assert {metric: getattr(scores, metric) for metric in recorded} == pytest.approx(recorded, abs=2e-3)


def test_rd3d_keeps_the_parts_of_a_large_object():
    photo, _, disparity = stereo_motorcycle()
    found, best = (rgbd_sod.predict(load_shipped(n), photo, disparity) > 0.5 for n in ("rd3d_r50", "sidecar_sam2"))
    assert (found & best).sum() > 0.85 * (found | best).sum()


def test_fga_aggregates_early_at_every_level():
    assert all(abs(level.alpha.item()) > 0.01 for level in load_shipped("fga_vgg16").early)


@pytest.mark.parametrize("name", rgbd_sod.list_models(pretrained=True))
def test_a_bare_texture_gives_an_almost_empty_map(name):
    model = load_shipped(name)
    assert max(rgbd_sod.predict(model, photo).mean() for photo in (brick(), gravel())) < 0.01


def test_a_tuned_models_card_keeps_the_terms_and_drops_the_scores(tmp_path):
    model = load_shipped("sidecar_mnv3")
    assert "NLPR-test" in (rgbd_sod.save_model(model, tmp_path) / "README.md").read_text()
    model.head.bias.data += 1
    card = (rgbd_sod.save_model(model, tmp_path) / "README.md").read_text()
    assert "Fine-tuned from sidecar\\_mnv3" in card and "Research use only" in card and "NLPR-test" not in card


def test_a_run_resumes_after_the_default_tag_has_moved(tmp_path):
    data = write_data_set(tmp_path / "data", 2, ("RGB", "depth", None))

    def train(name, folder, steps):
        settings = {"steps": steps, "batch_size": 2, "input_size": 64, "progress": False, "device": "cpu"}
        return rgbd_sod.train(load_shipped(name), data, tmp_path / folder, teacher=load_shipped(name), **settings)

    for folder in ("pinned", "moved"):
        train("sidecar_dinov2s.duts_nlpr", folder, 1)
    with pytest.raises(FileExistsError, match=r"weights was sidecar_dinov2s\.duts_nlpr,"):
        train("sidecar_dinov2s.duts_nlpr_v2", "moved", 2)
    resumed = train("sidecar_dinov2s", "moved", 2)
    assert same_weights(resumed, train("sidecar_dinov2s.duts_nlpr", "pinned", 2))
    assert resumed.origin.base_weights == "sidecar_dinov2s.duts_nlpr"
    assert not resumed.depth_tint and not rgbd_sod.create_model(f"local-dir:{tmp_path / 'moved'}").depth_tint


def test_changes_are_never_applied_to_another_base():
    pretrained = pretrained_state(load_shipped("sidecar_mnv3"))  # no longer the backbone's own
    with pytest.raises(OSError, match="checksum"):
        trained_state(RECORDS["sidecar_mnv3.duts_nlpr"], pretrained)


@torch.no_grad()
def test_sam_gives_what_transformers_does():
    """The fixture is Sam2Model's first mask in transformers 5.17, set up for 256 pixels."""
    sam = load_shipped("sidecar_sam2", pretrained="backbone").eval().sam
    image = torch.from_numpy(astronaut()[::2, ::2] / np.float32(64) - 2).permute(2, 0, 1)[None]
    box, mask = torch.tensor([[[0.05, 0.03], [0.7, 0.98]]]), torch.linspace(4, -6, 64).expand(1, 1, 64, 64)
    assert np.abs(sam(image, box, mask)[0].numpy() - np.load(FIXTURES / "sam2_logits.npy")).max() < 1e-3


def test_the_files_are_small():
    sizes = [(WEIGHTS_FOLDER / record.source).stat().st_size for record in RECORDS.values()]
    assert max(sizes) < 8e6 and sum(sizes) < 60e6


def test_the_docs_tables_match_the_records():
    for page, table in runpy.run_path(str(EXAMPLES / "model_page.py"))["PAGES"].items():
        assert table() in page.read_text()


def test_the_quickstart_runs_offline_once_the_backbone_is_cached(tmp_path):
    load_shipped("sidecar_sam2")
    python(EXAMPLES / "quickstart.py", tmp_path / "out.png", env={"HF_HUB_OFFLINE": "1"})
    assert Image.open(tmp_path / "out.png").width > 4 * 400
