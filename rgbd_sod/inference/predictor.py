"""Fast prediction for many images. With an exported file, this needs no torch."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from .._utils.checks import PathLike
from .._utils.threads import map_ahead
from ..data.decode import Source
from ..data.pair import Pair, read_pair
from .onnx_engine import OnnxEngine
from .probabilities import probabilities

if TYPE_CHECKING:
    import torch

    from .torch_engine import TorchEngine

GPU_BATCH_SIZE = 8


@dataclass(frozen=True)
class Prediction:
    pair: Pair
    saliency: np.ndarray
    had_depth: bool


class Predictor:
    """A fast snapshot of a model, which later changes to the model don't reach; or an exported ONNX file.

    Args:
        model: A model, or the path of a file from `export_onnx`.
        device: Where it runs, such as "cuda:1". The default is the model's, or for a file the CPU.
        precision: For a model: "fp32", "bf16", "fp16", or "auto" for bf16 where the hardware has it and else fp32.
        compile: For a model: run it through `torch.compile`.
        provider: For a file: an ONNX Runtime provider, such as "OpenVINOExecutionProvider".
    """

    def __init__(
        self,
        model: "torch.nn.Module | PathLike",
        *,
        device: "str | torch.device | None" = None,
        precision: str = "auto",
        compile: bool = False,
        provider: str | None = None,
    ) -> None:
        self.engine: TorchEngine | OnnxEngine
        # What a table says about a model's training, as of this snapshot.
        self.training_data: str | None = None
        if isinstance(model, str | os.PathLike):
            if precision not in ("auto", "fp32") or compile:
                raise ValueError(f"{model}: precision and compile are for PyTorch models, not exported files")
            self.engine = OnnxEngine(model, device, provider)
        elif provider is not None:
            raise ValueError("provider is for exported .onnx files, not PyTorch models")
        else:
            from ..zoo.provenance import training_data_of
            from . import torch_engine

            self.engine = torch_engine.TorchEngine(model, device, precision, compile)
            self.training_data = training_data_of(model)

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
        """Return float32 H,W probabilities at the photo's size.

        Args:
            image: The photo: a path, a Pillow image, an array or a tensor.
            depth_map: Its depth in any unit, likewise, or None if there is none.
            channel_order: "bgr" for an array from OpenCV.
            stretch_depth: Accept depth of another shape than the photo's, as the same view.
        """
        pair = read_pair(image, depth_map, channel_order=channel_order, stretch_depth=stretch_depth)
        with ThreadPoolExecutor(1) as pool:  # for a small model, resizing is a third of the time
            photo, depth = pool.submit(pair.resized_photo, self.input_size), pair.resized_depth(self.input_size)
            rgb = photo.result()
        return probabilities(self.engine(rgb[None], depth[None])[0, 0], pair)

    def stream(
        self,
        pairs: Iterable[tuple[Source, "Source | None"]],
        *,
        batch_size: int | None = None,
        channel_order: str = "rgb",
        stretch_depth: bool = False,
    ) -> Iterator[np.ndarray]:
        """Yield a map for each pair, in order, reading one batch ahead of the network. A bad pair raises in its turn.

        Args:
            pairs: Any iterable of (image, depth_map). Arrays are copied, so a camera may reuse its buffers.
            batch_size: The default is 1 on a CPU and 8 on a GPU.
            channel_order: "bgr" for arrays from OpenCV.
            stretch_depth: Accept depth of another shape than the photo's, as the same view.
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
            batch_size = 1 if self.engine.on_cpu else GPU_BATCH_SIZE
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
                continue
            pair, _, depth = item
            try:
                result: Prediction | Exception = Prediction(
                    pair, probabilities(next(logits)[0], pair), bool(depth.any())
                )
            except ValueError as error:
                result = error
            yield result


def _own_copy(pair: Any) -> tuple[Source, Source]:
    """Copy pixels before the next pair is asked for, since a camera may then overwrite them."""
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ValueError("each item must be a pair (image, depth_map); use (image, None) where there is no depth")

    def copy(source: Any) -> Source:
        if hasattr(source, "detach"):
            return source.clone()
        if isinstance(source, Image.Image):
            return source.copy()
        return source if source is None or isinstance(source, str | os.PathLike) else np.array(source, subok=True)

    return copy(pair[0]), copy(pair[1])
