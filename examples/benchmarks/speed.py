"""Time every model in one run, against RD3D written with plain Conv3d and against a background remover.

Use an idle Linux or macOS machine. Each row runs in a process of its own, so that its peak memory is its own.
"""

import argparse
import math
import multiprocessing
import resource
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from peer import Peer
from PIL import Image
from timing import camera_frame, seconds

import rgbd_sod
from rgbd_sod._utils.markup import markdown_table

PAPER_SIZE, LARGE_PHOTO = 352, (4032, 3024)
SCORED_SETS = ("RGBD-25", "RGBD-val")


def alone(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def time_plain(device):
    import torch
    from references import plain_rd3d

    model = rgbd_sod.create_model("rd3d_r50", pretrained=False).eval().to(device)
    inputs = [torch.rand(1, channels, PAPER_SIZE, PAPER_SIZE, device=device) for channels in (3, 1)]
    with torch.no_grad():
        return seconds(lambda: plain_rd3d(model, *inputs).cpu(), budget=6)


def time_peer(path, data):
    peer = Peer(path)
    return seconds(peer.forward_pass(camera_frame()[0]), budget=6), [
        peer.scores(data / name) for name in SCORED_SETS if data
    ]


def export(name, folder):
    rgbd_sod.export_onnx(rgbd_sod.create_model(name), folder / f"{name}.onnx")


def time_model(source, device, folder):
    """Seconds from arrays, for `predict`, and from 12 megapixel files to a cut-out; and the peak memory."""
    frame, model = camera_frame(), None if source.endswith(".onnx") else rgbd_sod.create_model(source).to(device)
    predictor = rgbd_sod.Predictor(model or source, device=device)
    from_arrays = seconds(lambda: predictor(*frame))
    unfused = model and seconds(lambda: rgbd_sod.predict(model, *frame), budget=2)
    large = folder / "large.jpg", folder / "depth.png"
    return (
        from_arrays,
        unfused,
        seconds(lambda: rgbd_sod.cutout(large[0], predictor(*large)), budget=1),
        peak_gigabytes(),
    )


def time_command(source, device, folder):
    command = [sys.executable, "-m", "rgbd_sod", "predict", "photo.jpg", "depth.png", "-o", "out.png", "-m", source]
    return seconds(
        lambda: subprocess.run([*command, "--device", device], cwd=folder, check=True, capture_output=True), budget=1
    )


def time_after_the_map(source, folder):
    predictor, (photo, depth) = rgbd_sod.Predictor(source), camera_frame()
    saliency, large = predictor(photo, depth), predictor(folder / "large.jpg", depth)
    return {
        "`find_objects` with positions, 640x480": seconds(
            lambda: rgbd_sod.find_objects(saliency, depth, depth_unit=0.001, intrinsics=(525, 525, 320, 240)), budget=1
        ),
        "`cutout` of a 12 megapixel JPEG": seconds(lambda: rgbd_sod.cutout(folder / "large.jpg", large)),
        "Decoding that JPEG alone": seconds(lambda: Image.open(folder / "large.jpg").load(), budget=1),
    }


def save_frames(folder):
    photo, depth = map(Image.fromarray, camera_frame())
    photo.save(folder / "photo.jpg", quality=92)
    photo.resize(LARGE_PHOTO).effect_spread(3).save(folder / "large.jpg", quality=92)  # with a real photo's grain
    depth.save(folder / "depth.png")


def record_time(name, time):
    sys.path.append(str(Path(__file__).parent.parent / "recipes"))
    from ship import save_record

    from rgbd_sod.zoo.records import find_record

    save_record(replace(find_record(name), milliseconds=round(time * 1e3, 1)))


def main(arguments, folder):
    save_frames(folder)
    plain, peer_time = alone(time_plain, arguments.device), None
    print(f"Plain Conv3d RD3D at {PAPER_SIZE}, forward pass: {plain * 1e3:.0f} ms")
    if arguments.peer:
        peer_time, peer_scores = alone(time_peer, arguments.peer, arguments.data)
        print(f"{arguments.peer.stem}, forward pass: {peer_time * 1e3:.0f} ms\n")
    rows, exported = [], None
    for name in arguments.models:
        sources = {"PyTorch": name}
        if name in arguments.onnx:
            alone(export, name, folder)
            sources["ONNX"] = exported = str(folder / f"{name}.onnx")
        for runtime, source in sources.items():
            time, unfused, large, peak = alone(time_model, source, arguments.device, folder)
            cells = [f"{time * 1e3:.1f}", f"{plain / time:.1f}", f"{peer_time / time:.1f}" if peer_time else ""]
            cells += [f"{unfused * 1e3:.0f}" if unfused else "", f"{large * 1e3:.0f}"]
            rows.append(
                [f"`{name}`", runtime, *cells, f"{time_command(source, arguments.device, folder):.1f}", f"{peak:.2f}"]
            )
            if arguments.record and runtime == "PyTorch":
                alone(record_time, name, time)
    speeds = ["`Predictor`, ms", "Speed-up over `Conv3d` RD3D", "Speed-up over the peer", "`predict`, ms"]
    print(markdown_table(["Model", "Runtime", *speeds, "12 MP cut-out, ms", "Command, s", "Peak GB"], rows))
    if exported:
        steps = alone(time_after_the_map, exported, folder)
        print(markdown_table(["Step", "ms"], [[step, f"{time * 1e3:.1f}"] for step, time in steps.items()]))
    if arguments.peer and arguments.data:
        ours = {record.architecture: record.scores for record in reversed(rgbd_sod.weight_records())}
        scores = {arguments.peer.stem: peer_scores} | {
            f"`{n}`": [ours[n][s] for s in SCORED_SETS] for n in arguments.models
        }
        rows = [
            [name, *(f"{s['s_measure']:.3f} / {s.get('boundary_f', math.nan):.3f}" for s in row)]
            for name, row in scores.items()
        ]
        print(markdown_table(["S-measure / boundary F", *SCORED_SETS], rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    everything = ["sidecar_sam2", "sidecar_dinov2s", "rd3d_r50", "fga_vgg16", "sidecar_mnv3"]
    parser.add_argument("--models", nargs="+", default=everything)
    parser.add_argument("--onnx", nargs="*", default=everything, help="the models to time from an exported file too")
    parser.add_argument("--peer", type=Path, metavar="FILE", help="ISNet, as an ONNX file")
    parser.add_argument("--data", type=Path, help=f"a folder that holds {' and '.join(SCORED_SETS)}, to score the peer")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--record", action="store_true", help="write PyTorch's times into the weight records")
    with tempfile.TemporaryDirectory() as temporary:
        main(parser.parse_args(), Path(temporary))
