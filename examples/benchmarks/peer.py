"""ISNet (Qin et al., 2022), the model behind common background removers, from an ONNX file."""

import numpy as np
import onnxruntime
from PIL import Image

import rgbd_sod
from rgbd_sod._utils.threads import core_count
from rgbd_sod.data.folders import find_samples
from rgbd_sod.data.masks import read_mask, resize_map

SIZE = 1024


class Peer:
    def __init__(self, path):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = core_count()
        self.session = onnxruntime.InferenceSession(path, options)

    def forward_pass(self, photo):
        """Return a function that runs the network alone on this photo, and gives its probabilities."""
        pixels = np.asarray(Image.fromarray(photo).resize((SIZE, SIZE), Image.Resampling.BILINEAR), np.float32)
        inputs = {
            self.session.get_inputs()[0].name: np.ascontiguousarray((pixels.transpose(2, 0, 1)[None] - 128) / 256)
        }
        return lambda: self.session.run(None, inputs)[0][0, 0]

    def scores(self, data):
        metrics = rgbd_sod.SaliencyMetrics(weighted_f=False, boundary_f=True)
        for sample in find_samples(data):
            mask, saliency = read_mask(sample.mask), self.forward_pass(rgbd_sod.read_pair(sample.photo).photo)()
            metrics.update(resize_map(saliency, mask.shape).clip(0, 1), mask)
        return metrics.compute().as_dict()
