"""Time every model against RD3D written with plain Conv3d, in one run. Use an idle Linux or macOS machine.

Each row runs in a process of its own, so that its peak memory is its own.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import torch
from PIL import Image
from references import plain_rd3d
from rgbd_sod.inference.engines import blank_input
from timing import camera_frame, seconds
from torch.utils.flop_counter import FlopCounterMode

import rgbd_sod
from rgbd_sod.inference.fusion import fuse
from rgbd_sod.zoo.records import find_record, save_record

PAPER_SIZE = 352
RUNTIMES = ("eager", "compiled", "onnx", "int8")


def alone(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


@torch.no_grad()
def machine_limit(device):
    """FLOPs a second of one large fp32 convolution."""
    x, weight = (torch.randn(shape, device=device) for shape in ((4, 256, 88, 88), (256, 256, 3, 3)))
    x, weight = (tensor.contiguous(memory_format=torch.channels_last) for tensor in (x, weight))
    return 2 * x.numel() * 256 * 9 / seconds(lambda: torch.conv2d(x, weight, padding=1))


@torch.no_grad()
def time_plain(device, autocast):
    model = rgbd_sod.create_model("rd3d_r50").to(device)
    inputs = [torch.rand_like(x) for x in blank_input(PAPER_SIZE, device)]
    with torch.autocast(device.type, enabled=autocast):
        return seconds(lambda: plain_rd3d(model, *inputs), budget=6), peak_gigabytes()


def save_frame(folder):
    for kind, pixels in zip(("RGB", "depth"), camera_frame(), strict=True):
        (folder / kind).mkdir()
        Image.fromarray(pixels).save(folder / kind / ("frame.jpg" if kind == "RGB" else "frame.png"))


def prepare(name, size, runtimes, folder):
    """Export the files that the rows need, and return the model's FLOPs."""
    model = rgbd_sod.create_model(name, input_size=size)
    if "onnx" in runtimes:
        rgbd_sod.export_onnx(model, folder / "onnx.onnx")
    if "int8" in runtimes:
        rgbd_sod.export_onnx(model, folder / "int8.onnx", int8=folder)
    inputs = blank_input(model.input_size, torch.device("cpu"))
    network = fuse(model, inputs)
    # The counter knows attention only in its plain form.
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        network(*inputs)
    return counter.get_total_flops()


def time_predictor(name, size, runtime, folder, device):
    """Seconds for an image from files, from arrays, from arrays at batch 8, and in the network alone."""
    if runtime in ("onnx", "int8"):
        predictor = rgbd_sod.Predictor(folder / f"{runtime}.onnx", device=device)
    else:
        model = rgbd_sod.create_model(name, input_size=size)
        predictor = rgbd_sod.Predictor(model, device=device, compile=runtime == "compiled")
    frame = camera_frame()
    inputs = [planes[None] for planes in rgbd_sod.read_pair(*frame).resized(size)]
    from_files = seconds(lambda: predictor(folder / "RGB/frame.jpg", folder / "depth/frame.png"), budget=1.5)
    from_arrays = seconds(lambda: predictor(*frame), budget=1.5)
    network, peak = seconds(lambda: predictor.engine(*inputs), budget=1.5), peak_gigabytes()
    batched = seconds(lambda: list(predictor.stream([frame] * 8, batch_size=8)), budget=1.5) / 8
    return from_files, from_arrays, batched, network, peak


def measure(name, size, runtimes, device):
    with tempfile.TemporaryDirectory() as folder:
        save_frame(Path(folder))
        flops = alone(prepare, name, size, runtimes, Path(folder))
        for runtime in runtimes:
            yield runtime, flops, alone(time_predictor, name, size, runtime, Path(folder), device)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=rgbd_sod.list_models(pretrained=True))
    parser.add_argument("--runtimes", nargs="+", choices=RUNTIMES, default=RUNTIMES)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--record", action="store_true", help="write the eager times into the weight records")
    arguments = parser.parse_args()

    limit = alone(machine_limit, arguments.device)
    plain, peak = alone(time_plain, arguments.device, False)
    print(f"One large convolution: {limit / 1e9:.0f} GFLOP/s on {torch.get_num_threads()} threads.")
    print(f"Plain Conv3d RD3D at {PAPER_SIZE}, forward pass: {plain * 1e3:.0f} ms in fp32 ({peak:.2f} GB)", end="")
    print(f", {alone(time_plain, arguments.device, True)[0] * 1e3:.0f} ms under autocast.\n")
    print("| Model | Size | Runtime | Files, ms | Arrays, ms | Batch 8, ms | Times plain | Share of limit | Peak GB |")
    print("| --- " * 9 + "|")
    for record in map(find_record, arguments.models):
        # Int8 pays off for large dense convolutions only.
        runtimes = [runtime for runtime in arguments.runtimes if runtime != "int8"]
        plans = {record.input_size: runtimes}
        if record.architecture == "rd3d_r50":
            plans = {record.input_size: ["eager"]} | {PAPER_SIZE: arguments.runtimes}
        for size, runtimes in plans.items():
            for runtime, flops, (*times, network, peak) in measure(record.name, size, runtimes, arguments.device):
                cells = [f"`{record.architecture}`", size, runtime, *(f"{time * 1e3:.1f}" for time in times)]
                cells += [f"{plain / times[1]:.1f}", f"{flops / network / limit:.0%}", f"{peak:.2f}"]
                print("|", " | ".join(map(str, cells)), "|", flush=True)
                if arguments.record and (size, runtime) == (record.input_size, "eager"):
                    save_record(replace(record, milliseconds=round(times[1] * 1e3, 1)))


if __name__ == "__main__":
    main()
