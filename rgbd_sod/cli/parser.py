"""The command's arguments. Nothing here imports torch."""

import argparse
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

DEFAULT_MODELS = {"predict": "sidecar_sam2", "evaluate": "sidecar_dinov2s", "train": "sidecar_dinov2s"}
_MODEL = "a name from `rgbd-sod models`, local-dir:FOLDER, hf-hub:owner/repo, or an authors' .pth file"
_RUNNABLE = f"{_MODEL}, or an exported .onnx file (default: %(default)s)"


def _setting(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, got {text!r}")
    value = {"True": "true", "False": "false", "None": "null"}.get(value, value)
    for spelling in (value, f"[{value.strip('()').rstrip(',')}]"):  # 224,256 is a list
        with suppress(ValueError):
            return key, json.loads(spelling) if value else value
    return key, value


def _probability(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"expected a number from 0 to 1, got {text}")
    return float(text)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="rgbd-sod", description="RGB-D salient object detection.")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *, reads: bool = True, runs: bool = True) -> argparse.ArgumentParser:
        sub = subparsers.add_parser(name, help=summary, description=summary)
        sub.add_argument("--json", action="store_true", help="print the result as JSON")
        sub.add_argument(
            "--code",
            type=Path,
            action="append",
            default=[],
            metavar="FILE",
            help="first run this Python file of yours, which registers a model",
        )
        if reads:
            sub.add_argument(
                "--no-depth", dest="use_depth", action="store_false", help="there is no depth, or ignore it"
            )
            sub.add_argument(
                "--stretch-depth", action="store_true", help="stretch depth of another shape to the photo's"
            )
        if reads and runs:
            sub.add_argument("--device", help="cpu, cuda, cuda:1 or mps (default: the best one here)")
        return sub

    def data_arguments(sub: argparse.ArgumentParser) -> None:
        sub.add_argument("data", nargs="+", type=Path, help="data set folders; with --depth or --masks, the photos")
        sub.add_argument("--depth", type=Path, metavar="FOLDER", help="the depth folder, given explicitly")
        sub.add_argument("--masks", type=Path, metavar="FOLDER", help="the mask folder, given explicitly")
        sub.add_argument("--names", type=Path, metavar="FILE", help="use only the images named here, one on each line")

    def running_arguments(sub: argparse.ArgumentParser, precision: str) -> None:
        sub.add_argument(
            "--precision", choices=("fp32", "bf16", "fp16", "auto"), default=precision, help="default: %(default)s"
        )
        sub.add_argument("--provider", help="for an .onnx file, an ONNX Runtime provider such as CUDAExecutionProvider")
        sub.add_argument("--batch-size", type=int, help="default: 1 on a CPU, 8 on a GPU")

    command("models", "List the trained models.", reads=False)

    sub = command("predict", "Write saliency pictures for a photo or a folder.")
    sub.add_argument("photo", type=Path, help="a photo, a folder of photos, or a data set's folder")
    sub.add_argument("depth", type=Path, nargs="?", help="its depth map, or the folder of depth maps")
    sub.add_argument("-o", "--output", type=Path, required=True, help="a .png file or a folder")
    sub.add_argument("-m", "--model", default=DEFAULT_MODELS["predict"], help=_RUNNABLE)
    sub.add_argument("--style", choices=("soft", "mask", "cutout", "overlay"), default="soft", help="default: soft")
    sub.add_argument("--threshold", type=_probability, default=0.5, help="for --style mask and objects (default: 0.5)")
    sub.add_argument("--objects", action="store_true", help="also write each picture's objects beside it, as JSON")
    sub.add_argument(
        "--depth-unit", type=float, metavar="METRES", help="for distances: 0.001 if depth is in millimetres"
    )
    sub.add_argument("--intrinsics", type=float, nargs=4, metavar=("FX", "FY", "CX", "CY"), help="for positions")
    sub.add_argument("--max-distance", type=float, metavar="METRES", help="keep only the objects within this distance")
    running_arguments(sub, "auto")

    sub = command("evaluate", "Score a model, or a folder of maps, on a data set.")
    data_arguments(sub)
    scored = sub.add_mutually_exclusive_group()
    scored.add_argument("-m", "--model", default=DEFAULT_MODELS["evaluate"], help=_RUNNABLE)
    scored.add_argument("--maps", type=Path, metavar="FOLDER", help="saved maps to score instead of a model")
    sub.add_argument("--per-image", action="store_true", help="also give each image's scores")
    sub.add_argument("--boundary-f", action="store_true", help="also give boundary F")
    running_arguments(sub, "fp32")

    sub = command("compare", "Make a table of many methods on many data sets.")
    sub.add_argument("methods", nargs="+", metavar="METHOD", help="[LABEL=]a model or a folder of maps")
    sub.add_argument("--data", nargs="+", required=True, help="[LABEL=]a data set's folder")
    sub.add_argument("-o", "--output", type=Path, help="a folder for Markdown, CSV, LaTeX and the worst images")
    sub.add_argument("--curves", action="store_true", help="also draw precision-recall and F curves there")
    sub.add_argument("--figures", action="store_true", help="also draw the methods' maps side by side there")
    sub.add_argument(
        "--save-maps", action="store_true", help="also save the models' maps there, in maps/METHOD/DATA_SET/"
    )
    sub.add_argument("--costs", nargs="+", default=(), choices=("parameters", "flops", "speed"), help="more columns")
    sub.add_argument("--metrics", nargs="+", help="the columns (default: s_measure max_f weighted_f max_e mae)")
    sub.add_argument("--names", type=Path, metavar="FILE", help="use only the images named here, one on each line")

    sub = command(
        "train", "Train or fine-tune a model. The same command again resumes it, and more epochs continue it."
    )
    data_arguments(sub)
    sub.add_argument("-o", "--output", type=Path, required=True, help="a new folder for the run and its model")
    sub.add_argument("-m", "--model", default=DEFAULT_MODELS["train"], help=f"{_MODEL} (default: %(default)s)")
    sub.add_argument(
        "--recipe", default="finetune", help="finetune (default), lowrank, robust, or a paper's: see docs/training.md"
    )
    sub.add_argument("--epochs", type=int, help="default: the recipe's")
    sub.add_argument("--batch-size", type=int, help="the total over all processes (default: the recipe's)")
    settings: dict[str, Any] = {"type": _setting, "action": "append", "default": [], "metavar": "KEY=VALUE"}
    sub.add_argument("--set", help="change a field of the recipe, such as lr=1e-4", **settings)
    sub.add_argument("--option", help="an option of the architecture, such as backbone=resnet18", **settings)
    sub.add_argument("--teacher", metavar="MODEL", help="a model that labels the data sets that have no masks")
    sub.add_argument("--validation", nargs="+", type=Path, metavar="FOLDER", help="data sets to score as it trains")
    sub.add_argument("--validation-names", type=Path, metavar="FILE", help="images to hold out and score")
    sub.add_argument("--workers", type=int, default=0, help="processes that load images (default: 0)")
    sub.add_argument("--save-every", type=float, default=120, metavar="SECONDS", help="default: 120")

    sub = command("push", "Upload a model to the Hugging Face Hub, privately unless --public.", reads=False)
    sub.add_argument("model", help=f"{_MODEL}; or `all` for every shipped model")
    sub.add_argument("repo", help="owner/repo; with `all`, just the owner")
    sub.add_argument("--public", action="store_true", help="let anyone see it")

    sub = command("export", "Write a model as one ONNX file.", runs=False)
    sub.add_argument("model", help=_MODEL)
    sub.add_argument("output", type=Path, help="the .onnx file")
    sub.add_argument("--size", type=int, help="the input size (default: the model's)")
    sub.add_argument("--int8", type=Path, metavar="DATA", help="quantise, calibrating and checking on this data set")
    return parser
