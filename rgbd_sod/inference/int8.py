"""Quantise an exported file, and refuse the result if it is worse than the file it came from."""

from pathlib import Path

import numpy as np

from ..data.masks import read_mask, resize_map, to_grey
from ..data.pair import read_pair
from ..data.sample import Sample
from ..metrics import score_image
from .predictor import Predictor

FEWEST_IMAGES, CALIBRATION_IMAGES, CHECKED_IMAGES = 4, 32, 200
LARGEST_LOSS = 0.005


def _spread(samples: list[Sample], most: int) -> list[Sample]:
    return samples[:: -(-len(samples) // most)]


class _Calibration:
    def __init__(self, samples: list[Sample], size: int, stretch_depth: bool) -> None:
        self.inputs = (read_pair(s.photo, s.depth, stretch_depth=stretch_depth).resized(size) for s in samples)

    def get_next(self) -> dict[str, np.ndarray] | None:
        planes = next(self.inputs, None)
        return planes and {"rgb": planes[0][None], "depth": planes[1][None]}


def quantise(source: Path, samples: list[Sample], stretch_depth: bool) -> bytes:
    from onnxruntime import quantization

    exact, target = Predictor(source), source.with_name("int8.onnx")
    quantization.quantize_static(
        source,
        target,
        _Calibration(_spread(samples[::2], CALIBRATION_IMAGES), exact.input_size, stretch_depth),
        # What lies between convolutions is quantised too, or each would convert to float and back.
        op_types_to_quantize=["Conv", "Relu", "Add", "Concat", "MaxPool", "Resize", "Split"],
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
        # 7-bit weights: with 8, sums overflow on x86 processors that lack VNNI.
        reduce_range=True,
    )
    unseen = _spread(samples[1::2], CHECKED_IMAGES)
    if (loss := _loss(exact, Predictor(target), unseen, stretch_depth)) > LARGEST_LOSS:
        raise ValueError(
            f"int8 would cost this model {loss:.3f} S-measure on {len(unseen)} images that it was not calibrated on, "
            f"and the limit is {LARGEST_LOSS}. Export it without int8"
        )
    return target.read_bytes()


def _loss(exact: Predictor, rounded: Predictor, samples: list[Sample], stretch_depth: bool) -> float:
    """The fall in S-measure against the samples' masks or, where there are none, against the exact file's."""
    falls = []
    for sample in samples:
        pair = read_pair(sample.photo, sample.depth, stretch_depth=stretch_depth)
        maps = [to_grey(predictor(pair.photo, pair.depth, stretch_depth=True)) for predictor in (exact, rounded)]
        mask = read_mask(sample.mask, pair.stored_photo) if sample.mask else maps[0] > 127
        before, after = (
            score_image(resize_map(grey, mask.shape), mask, weighted_f=False)[0].s_measure for grey in maps
        )
        falls.append(before - after)
    # One standard error more, so that a few lucky images can't pass a bad file.
    return float(np.mean(falls) + np.std(falls, ddof=1) / len(falls) ** 0.5)
