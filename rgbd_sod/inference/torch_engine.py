"""Run a fused copy of a model in PyTorch."""

from typing import Any

import numpy as np
import torch
from torch import nn

from .._utils.checks import check_choice
from .._utils.processes import PRECISIONS, choose_device
from ..models.calling import main_logits, placement, unwrap
from .fused_layers import FusedLayer
from .fusion import fuse


def native_precision(device: torch.device) -> str:
    """bfloat16 where the hardware has it, since emulated it is slower than fp32. fp16 can overflow, and on some
    older GPUs gives NaN regardless, so it is never the default."""
    if device.type == "cuda":
        return "bf16" if torch.cuda.get_device_capability(device) >= (8, 0) else "fp32"
    return "bf16" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "fp32"


class TorchEngine:
    def __init__(self, model: nn.Module, device: str | torch.device | None, precision: str, compile: bool) -> None:
        plain = unwrap(model)
        check_choice("precision", precision, ("auto", *PRECISIONS))
        self.size: int = plain.input_size
        self.device = placement(plain)[0] if device is None else choose_device(device)
        self.on_cpu, self.compiled = self.device.type == "cpu", compile
        self.precision = native_precision(self.device) if precision == "auto" else precision
        self.network = fuse(plain).to(self.device)
        pack = self.on_cpu and torch.backends.mkldnn.is_available() and not compile
        for module in self.network.modules():
            if isinstance(module, FusedLayer):
                module.to(PRECISIONS[self.precision])
                module.packs = pack and self.precision in ("fp32", native_precision(self.device))
        self._compile()

    def _compile(self) -> None:
        if self.compiled:
            self.network.compile(options={"freezing": True})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._compile()  # a pickled module forgets that it was compiled

    @torch.no_grad()
    def __call__(self, rgb: np.ndarray, depth: np.ndarray) -> np.ndarray:
        inputs, lower = [torch.from_numpy(x).to(self.device) for x in (rgb, depth)], self.precision != "fp32"
        with torch.autocast(self.device.type, PRECISIONS[self.precision] if lower else None, enabled=lower):
            return main_logits(self.network(*inputs), inputs[0]).float().cpu().numpy()
