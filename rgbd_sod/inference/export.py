"""Export a model to ONNX, in fp32 or int8."""

import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor, nn

from .._utils.atomic import replacing
from .._utils.checks import PathLike, check_size
from ..data.folders import Data, find_samples
from ..models.calling import main_logits, probe_input, unwrap
from .fusion import fuse
from .int8 import FEWEST_IMAGES, quantise

OPSET = 18


class _Logits(nn.Module):
    """Gives any model's graph the same inputs and its one output."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, rgb: Tensor, depth: Tensor) -> Tensor:
        return main_logits(self.network(rgb, depth), rgb)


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

    Args:
        model: Any model. It is left as it is.
        path: The `.onnx` file to write.
        size: The side S, if not the model's `input_size`.
        int8: A data set like the images that the file will meet, to quantise convolutions to 8 bits with. Half of it
            calibrates them. If on the other half S-measure falls by more than 0.005, nothing is written.
        use_depth: For `int8`: False says that there is no depth, or ignores it.
        stretch_depth: For `int8`: accept depth of another shape than the photo's, as the same view.
    """
    import onnx
    from onnxscript.optimizer import optimize_ir

    plain = unwrap(model)
    size = check_size(plain.input_size if size is None else size)
    samples = None if int8 is None else find_samples(int8, use_depth=use_depth, masks="optional")
    if samples is not None and len(samples) < FEWEST_IMAGES:
        raise ValueError(
            f"int8 needs at least {FEWEST_IMAGES} images, half to calibrate on and half to check the result"
        )
    network = _Logits(fuse(plain, portable=True)).eval()
    batch = torch.export.Dim("batch")
    with _quiet():
        program = torch.onnx.export(
            network,
            probe_input(size),  # a batch of 1 would be taken as a constant
            input_names=["rgb", "depth"],
            output_names=["logits"],
            dynamic_shapes=({0: batch}, {0: batch}),
            dynamo=True,
            opset_version=OPSET,
            optimize=False,
            verbose=False,
        )
        assert program is not None
        # Older versions of onnx would take hours to resize SAM's position embedding, one value at a time.
        optimize_ir(program.model, should_fold=lambda node: False if node.op_type == "Resize" else None)
    graph = program.model_proto
    for node in graph.graph.node:
        del node.metadata_props[:]  # stack traces, which hold paths on the exporting machine
    with replacing(path) as partial:
        if samples is None:
            onnx.save_model(graph, partial, format="protobuf")
        else:
            with tempfile.TemporaryDirectory() as folder, _quiet():
                onnx.save_model(graph, Path(folder, "fp32.onnx"))
                partial.write_bytes(quantise(Path(folder, "fp32.onnx"), samples, stretch_depth))
    return Path(path)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter and quantiser warn about their own internals, which a user can do nothing about."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)
