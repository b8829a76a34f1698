"""Export a model to ONNX, in fp32 or int8."""

import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import nn

from .._utils.atomic import replacing
from ..data.folders import Data, Sample, find_samples
from ..data.pair import check_size, read_pair
from ..data.pairing import PathLike
from ..models.base import unwrap
from .engines import blank_input, placement
from .fusion import fuse

OPSET = 18
CALIBRATION_IMAGES = 32


def export_onnx(
    model: nn.Module,
    path: PathLike,
    *,
    size: int | None = None,
    int8: "Data | None" = None,
    use_depth: bool = True,
    stretch_depth: bool = False,
) -> Path:
    """Write one file: "rgb" (B,3,S,S) and "depth" (B,1,S,S) in [0, 1] to "logits" (B,1,S,S), for any B.

    `int8` is a data set like the images that the file will meet, to calibrate 8-bit convolutions on.
    It needs no masks.
    """
    import onnx

    plain = unwrap(model)
    size = check_size(plain.input_size if size is None else size)
    samples = None if int8 is None else find_samples(int8, use_depth=use_depth, masks="ignored")
    network = fuse(plain, blank_input(size, placement(plain)[0]), portable=True).cpu()
    batch = torch.export.Dim("batch")
    with _quiet():
        program = torch.onnx.export(
            network,
            blank_input(size, torch.device("cpu"), batch=2),  # a batch of 1 would be taken as a constant
            input_names=["rgb", "depth"],
            output_names=["logits"],
            dynamic_shapes=({0: batch}, {0: batch}),
            opset_version=OPSET,
            verbose=False,
        )
    graph = program.model_proto  # type: ignore[union-attr]
    for node in graph.graph.node:
        del node.metadata_props[:]  # stack traces, which hold paths on the exporting machine
    with replacing(path) as partial:
        if samples is None:
            onnx.save_model(graph, partial, format="protobuf")
        else:
            with tempfile.TemporaryDirectory() as folder, _quiet():
                onnx.save_model(graph, Path(folder, "fp32.onnx"))
                _quantise(Path(folder, "fp32.onnx"), partial, _Calibration(samples, size, stretch_depth))
    return Path(path)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter and quantiser warn about their own internals, which a user can do nothing about."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


class _Calibration:
    """Feeds ONNX Runtime's calibrator images spread evenly through a data set."""

    def __init__(self, samples: list[Sample], size: int, stretch_depth: bool) -> None:
        chosen = samples[:: -(-len(samples) // CALIBRATION_IMAGES)]
        self.inputs = (read_pair(s.photo, s.depth, stretch_depth=stretch_depth).resized(size) for s in chosen)

    def get_next(self) -> dict[str, np.ndarray] | None:
        planes = next(self.inputs, None)
        return planes and {"rgb": planes[0][None], "depth": planes[1][None]}


def _quantise(source: Path, target: Path, calibration: _Calibration) -> None:
    from onnxruntime import quantization

    quantization.quantize_static(
        source,
        target,
        calibration,
        # What lies between convolutions is quantised too, or each would convert to float and back.
        op_types_to_quantize=["Conv", "Relu", "Add", "Concat", "MaxPool", "Resize", "Split"],
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
        # 7-bit weights: with 8, sums overflow on x86 processors that lack VNNI.
        reduce_range=True,
    )
