"""From a photo and its depth map to a saliency map."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from .._utils.threads import map_ahead
from ..data.decode import Source
from ..data.pair import Pair, read_pair
from ..models.base import unwrap
from .engines import OnnxEngine, TorchEngine, placement

GPU_BATCH_SIZE = 8


@torch.no_grad()
def predict(
    model: nn.Module,
    image: Source,
    depth_map: "Source | None" = None,
    *,
    channel_order: str = "rgb",
    stretch_depth: bool = False,
) -> np.ndarray:
    """Return float32 H,W probabilities at the photo's size, from the model's current weights.

    `image` and `depth_map` are paths, Pillow images, arrays or tensors. For many images, `Predictor` is faster.
    """
    network = unwrap(model)
    pair = read_pair(image, depth_map, channel_order=channel_order, stretch_depth=stretch_depth)
    device, dtype = placement(network)
    inputs = [torch.from_numpy(planes)[None].to(device, dtype) for planes in pair.resized(network.input_size)]
    modes = [(module, module.training) for module in network.modules()]
    try:
        return _probabilities(network.eval()(*inputs), pair)
    finally:
        for module, training in modes:
            module.training = training


def _probabilities(logits: Tensor, pair: Pair) -> np.ndarray:
    """Resize 1,1,S,S logits before the sigmoid, which keeps edges sharp."""
    shape, logits = pair.photo.shape[:2], logits.float()
    return F.interpolate(logits, shape, mode="bilinear").sigmoid_()[0, 0].cpu().numpy()


@dataclass(frozen=True)
class Prediction:
    pair: Pair
    saliency: np.ndarray
    had_depth: bool


class Predictor:
    """A fast snapshot of a model, which later changes to the model don't reach; or an exported ONNX file.

    `precision` is "fp32", "bf16", "fp16" or "auto", the fastest that the hardware has.
    `device` defaults to the model's. `compile` runs the network through `torch.compile`.
    """

    def __init__(
        self,
        model: "nn.Module | str | os.PathLike[str]",
        *,
        device: str | torch.device | None = None,
        precision: str = "auto",
        compile: bool = False,
    ) -> None:
        self.engine: TorchEngine | OnnxEngine
        if isinstance(model, str | os.PathLike):
            if precision not in ("auto", "fp32") or compile:
                raise ValueError(f"{model}: precision and compile are for PyTorch models, not exported files")
            self.engine = OnnxEngine(model, device)
        else:
            self.engine = TorchEngine(model, device, precision, compile)

    @property
    def input_size(self) -> int:
        return self.engine.size

    def __call__(
        self,
        image: Source,
        depth_map: "Source | None" = None,
        *,
        channel_order: str = "rgb",
        stretch_depth: bool = False,
    ) -> np.ndarray:
        """Return what `predict` does."""
        pair = read_pair(image, depth_map, channel_order=channel_order, stretch_depth=stretch_depth)
        rgb, depth = pair.resized(self.input_size)
        return _probabilities(self.engine(rgb[None], depth[None]), pair)

    def stream(
        self,
        pairs: Iterable[tuple[Source, "Source | None"]],
        *,
        batch_size: int | None = None,
        channel_order: str = "rgb",
        stretch_depth: bool = False,
    ) -> Iterator[np.ndarray]:
        """Yield a map for each (image, depth_map), in order, reading one batch ahead of the network.

        A bad pair raises in its turn. The default batch is 1 on a CPU and 8 on a GPU.
        """
        for result in self.results(pairs, batch_size, channel_order=channel_order, stretch_depth=stretch_depth):
            if isinstance(result, Exception):
                raise result
            yield result.saliency

    def results(
        self, pairs: Iterable[tuple[Source, "Source | None"]], batch_size: int | None = None, **reading: Any
    ) -> Iterator[Prediction | Exception]:
        """Like `stream`, but each map comes with its inputs, and a bad pair yields its error and costs no other."""
        if batch_size is None:
            batch_size = 1 if self.engine.device.type == "cpu" else GPU_BATCH_SIZE
        if batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, got {batch_size}")

        def prepare(sources: tuple[Source, Source]) -> "tuple[Pair, np.ndarray, np.ndarray] | Exception":
            try:
                pair = read_pair(*sources, **reading)
                return pair, *pair.resized(self.input_size)
            except (OSError, ValueError) as error:
                return error

        batch: list[Any] = []
        try:
            for item in map_ahead(prepare, map(_own_copy, pairs), ahead=batch_size):
                batch.append(item)
                if len(batch) == batch_size:
                    full, batch = batch, []
                    yield from self._run(full)
        except Exception:
            yield from self._run(batch)  # the source failed; what it had already given still counts
            raise
        yield from self._run(batch)

    def _run(self, batch: list[Any]) -> Iterator[Prediction | Exception]:
        good = [item for item in batch if not isinstance(item, Exception)]
        logits = iter(self.engine(np.stack([i[1] for i in good]), np.stack([i[2] for i in good])) if good else ())
        for item in batch:
            if isinstance(item, Exception):
                yield item
            else:
                pair, _, depth = item
                yield Prediction(pair, _probabilities(next(logits)[None], pair), bool(depth.any()))


def _own_copy(pair: Any) -> tuple[Source, Source]:
    """Copy pixels before the next pair is asked for, since a camera may then overwrite them."""
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ValueError("each item must be a pair (image, depth_map); use (image, None) where there is no depth")

    def copy(source: Any) -> Source:
        if isinstance(source, Tensor):
            return source.clone()
        if isinstance(source, Image.Image):
            return source.copy()
        return source if source is None or isinstance(source, str | os.PathLike) else np.array(source, subok=True)

    return copy(pair[0]), copy(pair[1])
