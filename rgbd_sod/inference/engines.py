"""What runs the network inside a `Predictor`: PyTorch, or ONNX Runtime."""

import os

import numpy as np
import torch
from torch import Tensor, nn

from .._utils.processes import choose_device
from ..models.base import check_choice, unwrap
from .fusion import FusedConv, fuse

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def placement(model: nn.Module) -> tuple[torch.device, torch.dtype]:
    parameter = next(model.parameters(), torch.empty(0))
    return parameter.device, parameter.dtype


def blank_input(size: int, device: torch.device, batch: int = 1) -> tuple[Tensor, Tensor]:
    return torch.zeros(batch, 3, size, size, device=device), torch.zeros(batch, 1, size, size, device=device)


def native_precision(device: torch.device) -> str:
    """The fastest precision that the hardware computes natively. Emulated bfloat16 is slower than fp32."""
    if device.type == "cuda" and torch.cuda.get_device_capability(device) >= (7, 0):
        return "fp16"
    return "bf16" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "fp32"


class TorchEngine:
    """A fused copy of a model."""

    def __init__(self, model: nn.Module, device: str | torch.device | None, precision: str, compile: bool) -> None:
        model = unwrap(model)
        check_choice("precision", precision, ("auto", *PRECISIONS))
        home, _ = placement(model)
        self.size: int = model.input_size  # type: ignore[assignment]
        self.device = home if device is None else choose_device(device)
        self.precision = native_precision(self.device) if precision == "auto" else precision
        with torch.autocast(home.type, enabled=False):
            self.network = fuse(model, blank_input(self.size, home)).to(self.device)
        pack = self.device.type == "cpu" and torch.backends.mkldnn.is_available() and not compile
        pack &= self.precision in ("fp32", native_precision(self.device))
        for module in self.network.modules():
            if isinstance(module, FusedConv) or (type(module) is nn.Linear and self.precision != "fp32"):
                module.to(PRECISIONS[self.precision])
            if isinstance(module, FusedConv) and pack:
                module.pack_for_cpu()
        if compile:
            self.network.compile(fullgraph=True, options={"freezing": True})

    @torch.no_grad()
    def __call__(self, rgb: np.ndarray, depth: np.ndarray) -> Tensor:
        lower = self.precision != "fp32"
        with torch.autocast(self.device.type, PRECISIONS[self.precision] if lower else None, enabled=lower):
            return self.network(torch.from_numpy(rgb).to(self.device), torch.from_numpy(depth).to(self.device))


class OnnxEngine:
    """A file from `export_onnx`."""

    def __init__(self, path: "str | os.PathLike[str]", device: str | torch.device | None) -> None:
        import onnxruntime

        self.device = choose_device(device or "cpu")
        provider = f"{self.device.type.upper()}ExecutionProvider"
        if provider not in onnxruntime.get_available_providers():
            raise ValueError(f"this build of ONNX Runtime can't run on {self.device}")
        if not os.path.isfile(path):
            raise FileNotFoundError(f"{path}: no such file. Pass a model from create_model or an exported .onnx file")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        # Threads left spinning after a run would take the cores that read the next image.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        settings = {} if self.device.type == "cpu" else {"device_id": self.device.index}
        try:
            self.session = onnxruntime.InferenceSession(os.fspath(path), options, providers=[(provider, settings)])
        except Exception as error:  # its errors share no narrower base class
            raise ValueError(f"{path}: not a whole ONNX model ({error})") from error
        inputs = {given.name: given.shape for given in self.session.get_inputs()}
        if set(inputs) != {"rgb", "depth"}:
            raise ValueError(f"{path}: not made by export_onnx; its inputs are {', '.join(inputs)}")
        self.size: int = inputs["rgb"][-1]

    def __call__(self, rgb: np.ndarray, depth: np.ndarray) -> Tensor:
        return torch.from_numpy(self.session.run(["logits"], {"rgb": rgb, "depth": depth})[0])
