"""What the benchmarks share."""

import statistics
import time

import numpy as np
from PIL import Image
from skimage.data import stereo_motorcycle


def seconds(action, budget=3.0):
    """The median time of a call, after one to warm up, over about `budget` seconds. It must wait for any GPU."""
    action()
    times = []
    while not times or sum(times) < budget:
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def camera_frame():
    """A real 640x480 photo, with 16-bit depth that has holes."""
    photo, _, disparity = stereo_motorcycle()
    millimetres = np.where(np.isfinite(disparity), 60_000 / disparity, 0).astype(np.uint16)
    depth = Image.fromarray(millimetres).resize((640, 480), Image.Resampling.NEAREST)
    return np.asarray(Image.fromarray(photo).resize((640, 480))), np.asarray(depth)
