"""Print how far bfloat16 and half precision move a model's S-measure from fp32's, on any machine.

Hardware multiplies 16-bit values exactly and sums them in fp32. A processor without it is far too slow to
score a data set, so there the products are taken in fp32 between the same roundings.
"""

import argparse
from contextlib import nullcontext

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

import rgbd_sod
from rgbd_sod._utils.processes import PRECISIONS, choose_device
from rgbd_sod.data.folders import find_samples
from rgbd_sod.data.masks import read_mask, resize_map, to_grey
from rgbd_sod.inference.torch_engine import native_precision

PRODUCTS = ("convolution", "mm", "addmm", "bmm", "_scaled_dot_product_flash_attention_for_cpu")


class Emulated(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation.overloadpacket.__name__ not in PRODUCTS:
            return operation(*args, **kwargs or {})
        result = operation(*tree_map_only(torch.Tensor, torch.Tensor.float, args), **kwargs or {})
        return tree_map_only(torch.Tensor, lambda tensor: tensor.to(args[0].dtype), result)


def s_measure(model, samples, precision, device):
    predictor, total = rgbd_sod.Predictor(model, device=device, precision=precision), rgbd_sod.SaliencyMetrics(False)
    with nullcontext() if precision in ("fp32", native_precision(device)) else Emulated():
        for sample in samples:
            pair = rgbd_sod.read_pair(sample.photo, sample.depth)
            mask = read_mask(sample.mask, pair.stored_photo)
            total.update(resize_map(to_grey(predictor(pair.photo, pair.depth)), mask.shape), mask)
    return total.compute().s_measure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", help="a data set with masks")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--every", type=int, default=1, help="use every Nth image")
    arguments = parser.parse_args()
    samples, device = find_samples(arguments.data)[:: arguments.every], choose_device()
    print(f"Native on {device}: {native_precision(device)}\n")
    print("| Model | Images |", " | ".join(PRECISIONS), "|\n" + "| --- " * (len(PRECISIONS) + 2) + "|")
    for name in arguments.models:
        model = rgbd_sod.create_model(name)
        exact, *rounded = (s_measure(model, samples, precision, device) for precision in PRECISIONS)
        cells = [f"{exact:.4f}", *(f"{score - exact:+.4f}" for score in rounded)]
        print(f"| `{name}` | {len(samples)} |", " | ".join(cells), "|", flush=True)
