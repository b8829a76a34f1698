import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from helpers import TESTS, own_model, python, random_input, save, scene, small_model, write_data_set
from PIL import Image

from rgbd_sod import Predictor, evaluate, export_onnx, list_models, predict, train


@pytest.mark.parametrize("name", list_models())
def test_the_file_matches_pytorch(name, tmp_path):
    # FGA's last two paths only repeat its layers, and would double the time.
    model = small_model(name, **({"holistic": False, "bottom_up": False} if name == "fga_vgg16" else {})).train()
    path = export_onnx(model, tmp_path / "model.onnx", size=50)
    assert model.training and list(tmp_path.iterdir()) == [path]
    assert str(TESTS.parent).encode() not in path.read_bytes()
    engine = Predictor(path).engine
    for batch in (1, 2):
        rgb, depth = random_input(batch, 50, 50)
        rgb[1:] *= 0.05  # dark photos take another path through a sidecar
        torch.testing.assert_close(
            torch.tensor(engine(rgb.numpy(), depth.numpy())), model.eval()(rgb, depth), atol=3e-3, rtol=0
        )


def test_int8_is_small_and_close(data, tmp_path):
    model = own_model()
    train(model, data, tmp_path / "run", steps=60, batch_size=4, lr=0.03, progress=False, device="cpu")
    rounded = export_onnx(model, tmp_path / "int8.onnx", int8=data)
    assert "QuantizeLinear" in {node.op_type for node in onnx.load(rounded).graph.node}
    assert evaluate(Predictor(rounded), data).s_measure > evaluate(model, data).s_measure - 0.005 > 0.9


def test_int8_that_does_harm_is_refused(tmp_path):
    class Delicate(torch.nn.Conv2d):
        """One channel is so large that 8 bits leave nothing of the other, which holds the answer."""

        input_size = 32

        def forward(self, rgb, depth):
            return super().forward(torch.cat([1e5 * rgb[:, :1], 50 * (0.3 - depth)], dim=1))

    model, bare = Delicate(2, 1, 1, bias=False), write_data_set(tmp_path / "bare", 4, ("RGB", "depth", None))
    model.weight.data = torch.tensor([0.0, 1]).view(1, 2, 1, 1)
    with pytest.raises(ValueError, match="not calibrated on"):
        export_onnx(model, tmp_path / "int8.onnx", int8=bare)
    assert list(tmp_path.iterdir()) == [bare]


WITHOUT_TORCH = """
import sys

class Absent:
    def find_spec(name, *_):
        if name in "torch timm torchvision huggingface_hub safetensors filelock onnx".split():
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, Absent)
import rgbd_sod.cli
model, photo, depth, output = sys.argv[1:]
saliency = rgbd_sod.Predictor(model)(photo, depth)
assert rgbd_sod.find_objects(saliency, depth, depth_unit=0.001) and rgbd_sod.cutout(photo, saliency).getbbox()
assert rgbd_sod.cli.main(["predict", photo, depth, "-m", model, "-o", output, "--objects"]) == 0
assert rgbd_sod.cli.main(["predict", photo, depth, "-o", output]) == 1
"""


def test_an_exported_file_runs_without_torch(model, exported, tmp_path):
    photo, depth, _ = scene(height=120, width=160)
    depth[20:50, 30:90] = 0
    files = save(tmp_path / "photo.png", photo), save(tmp_path / "depth.png", depth)
    python("-c", WITHOUT_TORCH, exported, *files, tmp_path / "out.png")
    assert np.abs(np.asarray(Image.open(tmp_path / "out.png")) - 255 * predict(model, *files)).max() < 0.7


def test_the_provider_asked_for_is_the_one_that_runs(exported, monkeypatch):
    assert Predictor(exported, provider="CPUExecutionProvider").input_size == 64
    for options in ({"device": "mps"}, {"provider": "AbacusExecutionProvider"}):
        with pytest.raises(ValueError, match="CPUExecutionProvider"):
            Predictor(exported, **options)
    on_the_cpu = onnxruntime.InferenceSession(exported)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *_, **__: on_the_cpu)
    with pytest.raises(ValueError, match="could not start CUDA"):
        Predictor(exported, device="cuda")


def test_a_damaged_file_is_named(tmp_path):
    (tmp_path / "bad.onnx").write_text("not a model")
    with pytest.raises(ValueError, match=r"bad\.onnx"):
        Predictor(tmp_path / "bad.onnx")
