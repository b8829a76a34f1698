"""Run an exported file in ONNX Runtime. This needs no torch."""

import os
from typing import Any

import numpy as np

from .._utils.checks import PathLike, listing
from .._utils.threads import core_count

_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}


class OnnxEngine:
    def __init__(self, path: PathLike, device: object = None, provider: str | None = None) -> None:
        import onnxruntime

        self.arguments = os.path.abspath(path), device, provider
        kind, _, index = str(device or "cpu").partition(":")
        provider, available = provider or _PROVIDERS.get(kind), onnxruntime.get_available_providers()
        if provider not in available:
            raise ValueError(
                f"this build of ONNX Runtime can't run on {provider or device}. "
                f"Choose a provider (--provider) from {listing(available)}"
            )
        if not os.path.isfile(path):
            raise FileNotFoundError(f"{path}: no such file. Pass a model from create_model or an exported .onnx file")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or core_count())
        # Threads left spinning after a run would take the cores that read the next image.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        with open(path, "rb") as file:  # it can't open a path that isn't UTF-8 itself
            content = file.read()
        try:
            providers = [(provider, {"device_id": index} if index and kind != "cpu" else {})]
            self.session = onnxruntime.InferenceSession(content, options, providers=providers)
        except Exception as error:  # its errors share no narrower base class
            raise ValueError(f"{path}: not a whole ONNX model ({error})") from error
        if provider not in self.session.get_providers():
            raise ValueError(
                f"ONNX Runtime could not start {provider}, so it would have run on the CPU. Check its libraries"
            )
        self.session.disable_fallback()
        inputs = {given.name: given.shape for given in self.session.get_inputs()}
        if set(inputs) != {"rgb", "depth"}:
            raise ValueError(f"{path}: not made by export_onnx; its inputs are {', '.join(inputs)}")
        self.size: int = inputs["rgb"][-1]
        self.on_cpu, self.device = provider == _PROVIDERS["cpu"], "cpu"

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxEngine, self.arguments

    def __call__(self, rgb: np.ndarray, depth: np.ndarray) -> np.ndarray:
        return self.session.run(["logits"], {"rgb": rgb, "depth": depth})[0]
