"""Masks and distances at camera rate from OpenCV frames: python examples/camera.py COLOUR DEPTH OUTPUT [MODEL]

COLOUR is a video file or a camera's number. DEPTH is a folder with one 16-bit PNG of millimetres for each frame,
in name order. For a live depth camera, make `frames` yield its aligned colour and depth arrays instead.
MODEL is a model's name or, to run without torch, an exported .onnx file.
"""

import sys
from pathlib import Path

import cv2

import rgbd_sod


def frames(colour_source, depth_folder):
    capture = cv2.VideoCapture(int(colour_source) if colour_source.isdigit() else colour_source)
    colour = None
    for path in sorted(Path(depth_folder).glob("*.png")):
        received, colour = capture.read(colour)
        if not received:
            raise OSError(f"{colour_source} gave no frame to go with {path}")
        yield colour, cv2.imread(str(path), cv2.IMREAD_UNCHANGED)  # without the flag, OpenCV crushes it to 8 bits


if __name__ == "__main__":
    colour_source, depth_folder, output, name = [*sys.argv[1:], "sidecar_mnv3"][:4]
    predictor = rgbd_sod.Predictor(name if name.endswith(".onnx") else rgbd_sod.create_model(name))
    Path(output).mkdir(parents=True)
    for number, (colour, depth) in enumerate(frames(colour_source, depth_folder)):
        saliency = predictor(colour, depth, channel_order="bgr")
        cv2.imwrite(f"{output}/{number:06}.png", (saliency * 255).round().astype("uint8"))
        for found in rgbd_sod.find_objects(saliency, depth, depth_unit=0.001):
            distance = "no reading" if found.distance is None else f"{found.distance:.2f} m"
            print(f"frame {number}: object at {found.box}, {distance}")
