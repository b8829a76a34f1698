"""Run an exported model without torch: python examples/onnx_without_torch.py MODEL.onnx PHOTO DEPTH OUTPUT.png

It needs only: pip install numpy pillow scipy onnxruntime && pip install --no-deps .
"""

import sys

import numpy as np
import onnxruntime
from PIL import Image
from scipy.special import expit

from rgbd_sod import read_pair

model, photo, depth_map, output = sys.argv[1:]
session = onnxruntime.InferenceSession(model)
pair = read_pair(photo, depth_map)
rgb, depth = pair.resized(session.get_inputs()[0].shape[-1])
logits = session.run(["logits"], {"rgb": rgb[None], "depth": depth[None]})[0][0, 0]
logits = Image.fromarray(logits).resize(pair.photo.shape[1::-1], Image.Resampling.BILINEAR)
Image.fromarray(np.rint(255 * expit(np.asarray(logits))).astype(np.uint8)).save(output)
