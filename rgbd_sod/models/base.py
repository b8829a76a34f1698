"""What every model has in common."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn

from ..data.pair import MIN_SIZE, check_size


@dataclass(frozen=True)
class Origin:
    """How to rebuild a model, and where its weights came from."""

    architecture: str
    options: dict[str, Any]
    # The shipped weights ("architecture.tag") that the model holds or, if `tuned`, started from.
    base_weights: str | None = None
    tuned: bool = False
    training_data: str | None = None
    terms: str | None = None
    # Data set to metric to value, measured at `scored_size`.
    scores: dict[str, dict[str, float]] = field(default_factory=dict)
    scored_size: int | None = None
    # Identifies the weights that the fields above describe. None for an untrained model.
    fingerprint: str | None = None


class SaliencyModel(nn.Module):
    """Maps a photo (B,3,H,W) and its depth (B,1,H,W), both in [0, 1], to logits (B,1,H,W)."""

    backbone: nn.Module
    origin: Origin | None = None
    # It holds shipped weights that were asked for without a tag.
    unpinned: bool = False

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
        """Return logits or, with `side_outputs`, a list: those logits, then any for deep supervision."""
        if rgb.ndim != 4 or rgb.shape[1] != 3 or min(rgb.shape[2:]) < MIN_SIZE or not rgb.is_floating_point():
            raise ValueError(f"rgb must be floats shaped B,3,H,W with H and W from {MIN_SIZE}, got {list(rgb.shape)}")
        if depth is None:
            depth = rgb.new_zeros(rgb[:, :1].shape)
        if depth.shape != rgb[:, :1].shape:
            raise ValueError(f"depth must be shaped {list(rgb[:, :1].shape)} to match rgb, got {list(depth.shape)}")
        outputs = self.outputs(rgb, depth, side_outputs)
        return outputs if side_outputs else outputs[0]

    def outputs(self, rgb: Tensor, depth: Tensor, side_outputs: bool) -> list[Tensor]:
        raise NotImplementedError

    def early_layers(self, count: int) -> list[nn.Module]:
        """The first `count` stages of the backbone, which a recipe may freeze."""
        return list(self.backbone.children())[:count]


def check_choice(option: str, value: object, choices: Collection[object]) -> None:
    if not any(value == choice and type(value) is type(choice) for choice in choices):
        raise ValueError(f"{option}={value!r} is not valid; choose from {', '.join(map(repr, choices))}")


def unwrap(model: Any) -> Any:
    """Return the model inside DistributedDataParallel, AveragedModel or torch.compile."""
    while not isinstance(model, SaliencyModel):
        inner = getattr(model, "_orig_mod", None) or getattr(model, "module", None)
        if inner is None:
            break
        model = inner
    if not isinstance(model, nn.Module) or not hasattr(model, "input_size"):
        raise ValueError(f"expected a model from create_model, got {type(model).__name__}")
    return model
