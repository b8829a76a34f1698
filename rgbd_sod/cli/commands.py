"""What each subcommand calls and prints. Each imports torch only if it needs it."""

import json
import os
import sys
from argparse import Namespace
from dataclasses import asdict
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import rgbd_sod

from .._utils.checks import listing
from ..data.folders import Data
from ..data.layout import Folders
from ..metrics import METRICS


def report(problem: str) -> None:
    print("rgbd-sod:", " ".join(problem.splitlines()), file=sys.stderr)


def _show(arguments: Namespace, result: object, text: str) -> None:
    if os.environ.get("RANK", "0") == "0":  # under torchrun, only the first process speaks
        print(json.dumps(result, indent=2, default=str) if arguments.json else text)


def run_code(files: list[Path]) -> None:
    """Import each of the user's files under its own name, with its folder on the path as if it were run."""
    for file in files:
        if not file.is_file() or not (spec := spec_from_file_location(file.stem, file)) or not spec.loader:
            raise FileNotFoundError(f"{file}: no such Python file")
        sys.path.append(str(file.resolve().parent))
        module = module_from_spec(spec)
        sys.modules.setdefault(file.stem, module)
        spec.loader.exec_module(module)


def _model(name: str, pretrained: Any = True, /, **options: Any) -> Any:
    from ..zoo.factory import open_model

    return open_model(name, pretrained, **options)


def _predictor(arguments: Namespace) -> Any:
    options = {"precision": arguments.precision, "provider": arguments.provider}
    if arguments.model.endswith(".onnx"):
        return rgbd_sod.Predictor(arguments.model, device=arguments.device, **options)
    from .._utils.processes import choose_device

    return rgbd_sod.Predictor(_model(arguments.model), device=choose_device(arguments.device), **options)


def _data(arguments: Namespace) -> Data:
    if arguments.depth is None and arguments.masks is None:
        return arguments.data
    if len(arguments.data) > 1:
        raise ValueError("--depth and --masks go with one folder of photos")
    return Folders(arguments.data[0], arguments.depth, arguments.masks)


def models(arguments: Namespace) -> None:
    records = rgbd_sod.weight_records()
    lines = [
        f"{record.name:<30}{record.parameters / 1e6:>5.1f}M  {record.input_size}px  S-measure: "
        + ", ".join(f"{name} {scores['s_measure']:.3f}" for name, scores in record.scores.items())
        for record in records
    ]
    _show(arguments, [{"name": record.name, **asdict(record)} for record in records], "\n".join(lines))


def predict(arguments: Namespace) -> int:
    from ..inference.folders import Drawing, plan, write_pictures
    from ..inference.objects import check_geometry

    geometry = {name: getattr(arguments, name) for name in ("depth_unit", "intrinsics", "max_distance")}
    check_geometry(**geometry)
    work = plan(arguments.photo, arguments.depth, arguments.output, arguments.use_depth, arguments.objects)
    draw, problems = Drawing(arguments.style, arguments.threshold, arguments.objects, geometry), work.problems
    written: list[Path] = []
    if work.targets:
        written, failed = write_pictures(
            _predictor(arguments), work.targets, draw, arguments.batch_size, arguments.stretch_depth
        )
        problems += failed
    used_depth = any(sample.depth for sample in work.targets)
    summary = f"wrote {len(written)} picture(s) to {arguments.output}, {'with' if used_depth else 'without'} depth"
    if work.unused:
        summary += f"\nnot used, since they are not photos: {listing(work.unused, 8)}"
    if written or arguments.json:
        _show(
            arguments,
            {"written": written, "used_depth": used_depth, "problems": problems, "unused": work.unused},
            summary,
        )
    for problem in problems:
        report(problem)
    return 1 if problems else 0


def evaluate(arguments: Namespace) -> None:
    common = {"names": arguments.names, "boundary_f": arguments.boundary_f, "progress": True}
    if arguments.maps:
        if len(arguments.data) > 1:
            raise ValueError("--maps goes with one data set; use `compare` for several")
        scores = rgbd_sod.evaluate_maps(arguments.maps, arguments.masks or arguments.data[0], **common)
    else:
        scores = rgbd_sod.evaluate(
            _predictor(arguments),
            _data(arguments),
            use_depth=arguments.use_depth,
            stretch_depth=arguments.stretch_depth,
            batch_size=arguments.batch_size,
            distributed="WORLD_SIZE" in os.environ,
            **common,
        )
    result = scores.as_dict()
    lines = [f"{heading:<18}{result[metric]:.4f}" for metric, heading in METRICS.items() if result[metric] is not None]
    lines.append(
        f"{scores.count} images" + {None: "", True: ", with depth", False: ", without depth"}[scores.used_depth]
    )
    if arguments.per_image:
        result["images"] = [asdict(image) for image in scores.images]
        lines += [f"S {image.s_measure:.4f}  MAE {image.mae:.4f}  {image.name}" for image in scores.images]
    _show(arguments, result, "\n".join(lines))


def _labelled(items: list[str]) -> dict[str, str]:
    """Read "[LABEL=]SOURCE". A folder's own name is its label otherwise."""
    labelled: dict[str, str] = {}
    for item in items:
        label, _, source = ("", "", item) if Path(item).exists() else item.rpartition("=")
        folder = source.removeprefix("local-dir:")
        label = label or (Path(os.path.abspath(folder)).name if Path(folder).exists() else source)
        if label in labelled:
            raise ValueError(f"{labelled[label]} and {source} are both called {label}; label them as LABEL={source}")
        labelled[label] = source
    return labelled


def compare(arguments: Namespace) -> None:
    from ..evaluation.comparison import picture_paths

    output, methods, data_sets = arguments.output, _labelled(arguments.methods), _labelled(arguments.data)
    if not output and (arguments.curves or arguments.figures or arguments.save_maps):
        raise ValueError("--curves, --figures and --save-maps need --output")
    # Fail now, not after the scoring.
    if arguments.curves:
        import_module("matplotlib")
    if output and output.exists():
        if any(output.samefile(source) for source in filter(os.path.isdir, [*methods.values(), *data_sets.values()])):
            raise ValueError(f"{output} is an input. Choose another output")
        picture_paths(output, list(methods), list(data_sets), arguments.curves, arguments.figures)
    comparison = rgbd_sod.compare(
        methods,
        data_sets,
        costs=arguments.costs,
        save_maps=output / "maps" if arguments.save_maps else None,
        names=arguments.names,
        use_depth=arguments.use_depth,
        stretch_depth=arguments.stretch_depth,
        device=arguments.device,
        progress=True,
        **({"metrics": arguments.metrics} if arguments.metrics else {}),
    )
    scores = {method: {name: s.as_dict() for name, s in row.items()} for method, row in comparison.scores.items()}
    try:
        if output:
            comparison.save(output, curves=arguments.curves, figures=arguments.figures)
    finally:
        result = {"scores": scores, "trained_on": comparison.trained_on, "costs": comparison.costs}
        _show(arguments, result, comparison.markdown())


def train(arguments: Namespace) -> None:
    import torch

    from ..training.recipes import get_recipe
    from ..training.resuming import saved_fingerprint
    from ..zoo.registry import ARCHITECTURES

    shortcuts = {name: value for name in ("epochs", "batch_size") if (value := getattr(arguments, name)) is not None}
    recipe, options = get_recipe(arguments.recipe, **(dict(arguments.set) | shortcuts)), dict(arguments.option)
    untrained = arguments.model in ARCHITECTURES and arguments.model not in rgbd_sod.list_models(pretrained=True)
    pretrained = options.pop("pretrained", "backbone" if untrained or recipe.start == "backbone" else True)
    if reserved := options.keys() & {"name", "source", "checkpoint"}:
        raise ValueError(f"{listing(reserved)} is not an option of an architecture; choose the model with -m")
    torch.manual_seed(recipe.seed)
    before = saved_fingerprint(arguments.output)
    model = rgbd_sod.train(
        _model(arguments.model, pretrained, **options),
        _data(arguments),
        arguments.output,
        recipe,
        names=arguments.names,
        validation=arguments.validation,
        validation_names=arguments.validation_names,
        teacher=_model(arguments.teacher) if arguments.teacher else None,
        use_depth=arguments.use_depth,
        stretch_depth=arguments.stretch_depth,
        device=arguments.device,
        workers=arguments.workers,
        save_every=arguments.save_every,
    )
    name, changed = f"local-dir:{arguments.output}", model.origin.fingerprint != before
    _show(arguments, {"model": name, "changed": changed}, f"saved {name}" if changed else f"{name} is unchanged")


def push(arguments: Namespace) -> None:
    repos = {arguments.model: arguments.repo}
    if arguments.model == "all":
        repos = {record.name: f"{arguments.repo}/{record.name}" for record in rgbd_sod.weight_records()}
    urls = {
        repo: rgbd_sod.push_to_hub(_model(name), repo, private=not arguments.public) for name, repo in repos.items()
    }
    _show(arguments, urls, "\n".join(f"pushed hf-hub:{repo}" for repo in urls))


def export(arguments: Namespace) -> None:
    if arguments.output.suffix != ".onnx":
        raise ValueError(f"{arguments.output}: the output must be an .onnx file")
    rgbd_sod.export_onnx(
        _model(arguments.model),
        arguments.output,
        size=arguments.size,
        int8=arguments.int8,
        use_depth=arguments.use_depth,
        stretch_depth=arguments.stretch_depth,
    )
    _show(arguments, {"written": arguments.output}, f"wrote {arguments.output}")
