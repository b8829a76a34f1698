"""What our own models have in common."""

import torch
from torch import Tensor, nn
from torch._subclasses.fake_tensor import is_fake

from .._utils.checks import MIN_SIZE, check_size

# Wide enough for a bicubic resize or added noise; a photo less its mean lies outside.
LOWEST_INPUT, HIGHEST_INPUT = -0.5, 1.5
# Reading values waits for a GPU, and a wrong scale is a habit that shows at once.
CHECKED_CALLS = 2


class SaliencyModel(nn.Module):
    """Maps a photo (B,3,H,W) and its depth (B,1,H,W), both in [0, 1], to logits (B,1,H,W)."""

    backbone: nn.Module
    # The submodules whose first weights come from the Hub.
    pretrained_parts: tuple[str, ...] = ("backbone",)
    _calls_checked = 0

    def __init__(self, input_size: int) -> None:
        super().__init__()
        self.input_size = input_size

    @property
    def input_size(self) -> int:
        """The side of the square that `predict` resizes images to."""
        return self._input_size

    @input_size.setter
    def input_size(self, size: int) -> None:
        self._input_size = check_size(size)

    def forward(self, rgb: Tensor, depth: Tensor | None = None, side_outputs: bool = False) -> Tensor | list[Tensor]:
        """Return logits, B,1,H,W.

        Args:
            rgb: B,3,H,W in [0, 1], with no mean subtracted. H and W are at least 32.
            depth: B,1,H,W in [0, 1], as `preprocess` scales it. None means that there is no depth.
            side_outputs: Return a list: those logits, then any for deep supervision.
        """
        if rgb.ndim != 4 or rgb.shape[1] != 3 or min(rgb.shape[2:]) < MIN_SIZE or not rgb.is_floating_point():
            raise ValueError(f"rgb must be floats shaped B,3,H,W with H and W from {MIN_SIZE}, got {list(rgb.shape)}")
        if depth is None:
            depth = rgb.new_zeros(rgb[:, :1].shape)
        if depth.shape != rgb[:, :1].shape or not depth.is_floating_point():
            raise ValueError(
                f"depth must be floats in [0, 1] shaped {list(rgb[:, :1].shape)} to match rgb, "
                f"got {depth.dtype} shaped {list(depth.shape)}"
            )
        if not torch.compiler.is_compiling():
            self._check_scales(rgb, depth)
        outputs = self.outputs(rgb, depth, side_outputs)
        return outputs if side_outputs else outputs[0]

    def _check_scales(self, rgb: Tensor, depth: Tensor) -> None:
        if self._calls_checked >= CHECKED_CALLS and (self.training or not rgb.is_cpu):
            return
        if not (has_values(rgb) and has_values(depth)):
            return
        for name, given, remedy in (
            ("rgb", rgb, "Divide 8-bit photos by 255, and don't normalise them: the model does that itself"),
            ("depth", depth, "Scale it with rgbd_sod.preprocess, which also fills its holes"),
        ):
            low, high = float(given.detach().amin()), float(given.detach().amax())
            if not LOWEST_INPUT <= low <= high <= HIGHEST_INPUT:
                raise ValueError(f"{name} runs from {low:g} to {high:g}, but the model takes [0, 1]. {remedy}")
        self._calls_checked += 1

    def outputs(self, rgb: Tensor, depth: Tensor, side_outputs: bool) -> list[Tensor]:
        raise NotImplementedError

    def early_layers(self, count: int) -> list[nn.Module]:
        """The first `count` stages of the backbone, which a recipe may freeze."""
        return list(self.backbone.children())[:count]


def has_values(x: Tensor) -> bool:
    """False under tracing, `torch.func` and graph capture, where reading a value fails or is recorded."""
    if x.is_meta or not x.numel() or is_fake(x) or torch._C._functorch.is_functorch_wrapped_tensor(x):
        return False
    return not torch.jit.is_tracing() and not (x.is_cuda and torch.cuda.is_current_stream_capturing())
