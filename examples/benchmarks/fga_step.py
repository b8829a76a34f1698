"""Time a training step of FGA against the same network written straight from the equations."""

import argparse

import torch
from references import plain_fga
from timing import seconds

import rgbd_sod

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--size", type=int, default=224)
parser.add_argument("--batch-size", type=int, default=2)
arguments = parser.parse_args()

model = rgbd_sod.create_model("fga_vgg16", pretrained=False)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)
rgb, depth, mask = (torch.rand(arguments.batch_size, c, arguments.size, arguments.size) for c in (3, 1, 1))


def step(forward):
    optimizer.zero_grad()
    rgbd_sod.bce_loss(forward(), mask).backward()
    optimizer.step()


plain = seconds(lambda: step(lambda: plain_fga(model, rgb, depth)))
ours = seconds(lambda: step(lambda: model(rgb, depth, side_outputs=True)))
print(f"from the equations {plain:.2f} s, rgbd_sod {ours:.2f} s: {plain / ours:.2f} times as fast")
