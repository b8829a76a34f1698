"""What each subcommand calls and prints. Each imports torch only if it needs it."""

import json
import os
import sys
from argparse import Namespace
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import Any

import rgbd_sod

from ..data.folders import Data, Folders, find_mask_folder
from ..metrics import METRICS


def report(problem: str) -> None:
    print("rgbd-sod:", " ".join(problem.splitlines()), file=sys.stderr)


def _show(arguments: Namespace, result: object, text: str) -> None:
    if os.environ.get("RANK", "0") == "0":  # under torchrun, only the first process speaks
        print(json.dumps(result, indent=2, default=str) if arguments.json else text)


def _model(name: str, pretrained: Any = True, **options: Any) -> Any:
    if name.endswith((".pth", ".pt")):
        return rgbd_sod.create_model("rd3d_r50", checkpoint=name, **options)
    is_saved = Path(name, "config.json").is_file() and name not in rgbd_sod.list_models()
    return rgbd_sod.create_model(f"local-dir:{name}" if is_saved else name, pretrained, **options)


def _predictor(arguments: Namespace, precision: str) -> Any:
    from .._utils.processes import choose_device

    if arguments.model.endswith(".onnx"):
        return rgbd_sod.Predictor(arguments.model, device=arguments.device, precision=precision)
    device = choose_device(arguments.device)
    return rgbd_sod.Predictor(_model(arguments.model), device=device, precision=precision)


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
    from ..inference.folders import plan, write_pictures

    targets, unpaired = plan(arguments.photo, arguments.depth, arguments.output, arguments.use_depth)
    written, unreadable = write_pictures(
        _predictor(arguments, "auto"),
        targets,
        style=arguments.style,
        threshold=arguments.threshold,
        batch_size=arguments.batch_size,
        stretch_depth=arguments.stretch_depth,
    )
    problems, used_depth = unpaired + unreadable, any(sample.depth for sample in targets)
    summary = f"wrote {len(written)} picture(s) to {arguments.output}, {'with' if used_depth else 'without'} depth"
    if written or arguments.json:
        _show(arguments, {"written": written, "used_depth": used_depth, "problems": problems}, summary)
    for problem in problems:
        report(problem)
    return 1 if problems else 0


def evaluate(arguments: Namespace) -> None:
    if arguments.maps:
        if len(arguments.data) > 1:
            raise ValueError("--maps goes with one data set; use `compare` for several")
        masks = arguments.masks or find_mask_folder(arguments.data[0])
        scores = rgbd_sod.evaluate_maps(arguments.maps, masks, names=arguments.names, progress=True)
    else:
        scores = rgbd_sod.evaluate(
            _predictor(arguments, arguments.precision),
            _data(arguments),
            names=arguments.names,
            use_depth=arguments.use_depth,
            stretch_depth=arguments.stretch_depth,
            batch_size=arguments.batch_size,
            distributed=True,
            progress=True,
        )
    result = scores.as_dict()
    lines = [f"{heading:<18}{result[metric]:.4f}" for metric, heading in METRICS.items()]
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
    if arguments.curves:
        if not arguments.output:
            raise ValueError("--curves needs --output")
        import_module("matplotlib")  # fail now, not after the scoring
    methods: dict[str, Any] = _labelled(arguments.methods)
    data_sets, device = _labelled(arguments.data), None
    if arguments.output and arguments.output.exists():
        for source in filter(os.path.isdir, [*methods.values(), *data_sets.values()]):
            if arguments.output.samefile(source):
                raise ValueError(f"{arguments.output} is an input. Choose another output")
    for label, source in methods.items():
        if not Path(source).is_dir() or Path(source, "model.safetensors").exists():
            from .._utils.processes import choose_device

            methods[label], device = _model(source), str(choose_device(arguments.device))
    comparison = rgbd_sod.compare(
        methods,
        data_sets,
        names=arguments.names,
        use_depth=arguments.use_depth,
        stretch_depth=arguments.stretch_depth,
        device=device,
        progress=True,
        **({"metrics": arguments.metrics} if arguments.metrics else {}),
    )
    scores = {method: {name: s.as_dict() for name, s in row.items()} for method, row in comparison.scores.items()}
    _show(arguments, {"scores": scores, "trained_on": comparison.trained_on}, comparison.markdown())
    if arguments.output:
        comparison.save(arguments.output, curves=arguments.curves)


def train(arguments: Namespace) -> None:
    import torch

    from ..training.recipes import get_recipe

    shortcuts = {name: value for name in ("epochs", "batch_size") if (value := getattr(arguments, name)) is not None}
    recipe = get_recipe(arguments.recipe, **(dict(arguments.set) | shortcuts))
    torch.manual_seed(recipe.seed)
    rgbd_sod.train(
        _model(arguments.model, True if recipe.start == "trained" else "backbone", **dict(arguments.option)),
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
    _show(arguments, {"model": f"local-dir:{arguments.output}"}, f"saved local-dir:{arguments.output}")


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
