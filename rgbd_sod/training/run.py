"""`train`: from data sets to a saved model."""

import copy
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .._utils.processes import choose_device, gather, process_group, rank_and_world
from ..data.folders import Data, Sample, find_samples
from ..data.pairing import Names, PathLike, listing
from ..evaluation.models import evaluate
from ..inference.predictor import Predictor
from ..models.base import SaliencyModel, unwrap
from ..zoo.provenance import current_origin, fingerprint, origin_of, tuned_origin
from ..zoo.saving import save_model
from .adapters import merge_adapters
from .batches import Batches
from .identity import as_started, data_identity, model_identity
from .loop import Trainer, run_steps
from .recipes import Recipe, get_recipe
from .state import RunFolder, saved_identity
from .teacher import with_mask_paths, write_missing_masks


def train(
    model: nn.Module,
    data: Data,
    output: PathLike,
    recipe: str | Recipe = "finetune",
    *,
    names: Names = None,
    validation: "Data | None" = None,
    validation_names: Names = None,
    teacher: nn.Module | None = None,
    use_depth: bool = True,
    stretch_depth: bool = False,
    device: str | torch.device | None = None,
    workers: int = 0,
    save_every: float = 120,
    progress: bool = True,
    **settings: Any,
) -> SaliencyModel:
    """Train a model and save it in `output`. The same call again resumes a run that was cut short.

    `settings` change fields of the recipe. `teacher` supplies masks for data sets that have none.
    The model takes its new weights only once the run has ended.
    """
    given: SaliencyModel = unwrap(model)
    recipe, folder, place = get_recipe(recipe, **settings), Path(output), choose_device(device)
    found = find_samples(data, names=names, use_depth=use_depth, masks="required" if teacher is None else "optional")
    held_out = []
    if validation is not None or validation_names is not None:
        held_out = find_samples(validation or data, names=validation_names, use_depth=use_depth)
    if validation_names is not None:
        reserved = {sample.place for sample in held_out}
        if not (found := [sample for sample in found if sample.place not in reserved]):
            raise ValueError("validation_names lists every training image, so none is left to train on")
    samples = with_mask_paths(found, folder / "teacher_masks")
    saved = saved_identity(folder)
    start = as_started(given, saved.get("weights"))
    teacher = teacher and as_started(unwrap(teacher), saved.get("teacher"))
    working = copy.deepcopy(start).float()
    working.input_size = recipe.input_size or start.input_size

    def validate() -> dict[str, float]:
        scores = evaluate(working, held_out, stretch_depth=stretch_depth, weighted_f=False, distributed=True)
        return {name: round(getattr(scores, name), 5) for name in ("s_measure", "max_f", "mae")}

    with process_group(place):
        rank, world = rank_and_world()
        batches = Batches(samples, recipe, working.input_size, stretch_depth, rank, world)
        identity = asdict(recipe) | model_identity(start) | {"size": working.input_size, "processes": world}
        identity |= {"data": data_identity(found), "teacher": teacher and model_identity(unwrap(teacher))["weights"]}
        run = RunFolder(folder, identity)
        _together(run.check)
        resuming = gather(run.path.exists())[0]
        trainer = Trainer(working, recipe, place)
        first_step = run.restore(working, trainer.optimizer, trainer.scaler) if resuming else 0
        _together(lambda: run.save(first_step, working, trainer.optimizer, trainer.scaler) if rank == 0 else None)
        if teacher is not None:
            labeller, share = (
                Predictor(teacher, device=place, precision="fp32"),
                list(dict.fromkeys(samples))[rank::world],
            )
            _together(lambda: write_missing_masks(labeller, share, stretch_depth, progress and rank == 0))
        run_steps(
            trainer,
            batches,
            run,
            first_step,
            validate=validate if held_out else None,
            save_every=save_every,
            workers=workers,
            progress=progress,
        )
        vars(given).update(vars(start))  # an earlier tag's options come with its weights
        origin = current_origin(given) if origin_of(given).fingerprint else origin_of(given)
        merge_adapters(working)
        merge_adapters(given)
        given.load_state_dict(working.state_dict())
        given.input_size, given.origin = working.input_size, tuned_origin(origin, _describe(found), fingerprint(given))
        _together(lambda: save_model(given, folder) if rank == 0 else None)
    return given.eval()


def _together(action: Callable[[], object]) -> None:
    """Wait for every process to finish `action`, and fail in all if it fails in one."""
    try:
        action()
    except (OSError, ValueError) as error:
        gather(error)
    gather(None)


def _describe(samples: list[Sample]) -> str:
    """Name the data for the model card, without the paths that lead to it."""
    groups: dict[tuple[Path, bool], set[str]] = {}
    for sample in samples:
        groups.setdefault((sample.photo.parent, sample.mask is None), set()).add(sample.name)
    return listing(
        f"{photos.absolute().parent.name} ({len(names):,} images{', model-labelled' if labelled else ''})"
        for (photos, labelled), names in groups.items()
    )
