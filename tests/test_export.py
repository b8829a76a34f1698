import numpy as np
import pytest
import torch
from helpers import EXAMPLES, TESTS, python, random_input, save, scene, small_model
from PIL import Image

from rgbd_sod import Predictor, export_onnx, list_models, predict


@pytest.mark.parametrize("name", list_models())
def test_the_file_matches_pytorch(name, tmp_path):
    model = small_model(name).train()
    path = export_onnx(model, tmp_path / "model.onnx", size=50)
    assert model.training and list(tmp_path.iterdir()) == [path]
    assert str(TESTS.parent).encode() not in path.read_bytes()
    engine = Predictor(path).engine
    for batch in (1, 2):
        rgb, depth = random_input(batch, 50, 50)
        rgb[1:] *= 0.05  # dark photos take another path through a sidecar
        torch.testing.assert_close(engine(rgb.numpy(), depth.numpy()), model.eval()(rgb, depth), atol=1e-3, rtol=0)


def test_int8_is_small_and_close(data, tmp_path):
    model, (photo, depth, _) = small_model("rd3d_r50"), scene()
    path = export_onnx(model, tmp_path / "int8.onnx", int8=data)
    assert path.stat().st_size < 2 * sum(parameter.numel() for parameter in model.parameters())
    assert np.abs(Predictor(path)(photo, depth) - predict(model, photo, depth)).mean() < 0.02


def test_the_example_without_torch_matches_predict(model, tmp_path):
    photo, depth, _ = scene(height=120, width=160)
    depth[20:50, 30:90] = 0
    files = save(tmp_path / "photo.png", photo), save(tmp_path / "depth.png", depth)
    (tmp_path / "torch.py").write_text("raise ImportError")
    path = export_onnx(model, tmp_path / "model.onnx")
    python(EXAMPLES / "onnx_without_torch.py", path, *files, tmp_path / "out.png", env={"PYTHONPATH": str(tmp_path)})
    assert np.abs(np.asarray(Image.open(tmp_path / "out.png")) - 255 * predict(model, *files)).max() < 0.6


def test_a_damaged_file_is_named(tmp_path):
    (tmp_path / "bad.onnx").write_text("not a model")
    with pytest.raises(ValueError, match=r"bad\.onnx"):
        Predictor(tmp_path / "bad.onnx")
