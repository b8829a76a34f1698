"""A new network, from its definition to a LaTeX table: python examples/own_network.py TRAIN TEST OUTPUT [RIVAL]

The command can use it too: rgbd-sod evaluate TEST -m OUTPUT/run --code examples/own_network.py
"""

import sys
from pathlib import Path

import torch
from torch import nn

import rgbd_sod


def block(inputs, outputs, stride=1):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())


@rgbd_sod.register_model("tiny_unet")
class TinyUNet(nn.Module):
    input_size = 128

    def __init__(self, *, width=16):
        super().__init__()
        self.fine = block(4, width, stride=2)
        self.coarse = nn.Sequential(block(width, 2 * width, stride=2), block(2 * width, width, stride=2))
        self.head = nn.Sequential(block(2 * width, width), nn.Conv2d(width, 1, 1))

    def forward(self, rgb, depth):
        fine = self.fine(torch.cat([rgb, depth], dim=1))
        coarse = nn.functional.interpolate(self.coarse(fine), fine.shape[2:], mode="bilinear")
        return nn.functional.interpolate(self.head(torch.cat([fine, coarse], dim=1)), rgb.shape[2:], mode="bilinear")


if __name__ == "__main__":
    training, test, output, rival = [*sys.argv[1:], "sidecar_mnv3"][:4]
    model = rgbd_sod.train(TinyUNet(width=24), training, Path(output, "run"), epochs=20, lr=1e-2)
    table = rgbd_sod.compare({"Ours": model, "Rival": rival}, {Path(test).name: test}, costs=["parameters", "flops"])
    table.save(Path(output, "table"), figures=True)
    print(table.latex())
