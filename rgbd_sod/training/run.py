"""`train`: from data sets to a saved model."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .._utils.checks import PathLike, check_whole
from .._utils.locking import locked
from .._utils.processes import choose_device, process_group, rank_and_world, together
from ..data.dataset import Transform
from ..data.folders import Data, find_samples
from ..data.names import Names
from ..inference.predictor import Predictor
from ..models.calling import placement, unwrap
from ..zoo.provenance import fingerprint, tuned_origin
from ..zoo.rebuilding import check_rebuilds
from ..zoo.saving import LOCAL_ADDRESS, write_model
from . import resuming
from .adapters import merge_adapters
from .batches import Batches
from .identity import run_identity
from .loop import Loop
from .losses import Loss
from .recipes import Recipe, get_recipe
from .sources import Files, Items, is_torch_data
from .state import FORMAT_VERSION, RunState, read_header
from .teacher import with_mask_paths, write_missing_masks
from .trainer import Trainer


def train(
    model: nn.Module,
    data: "Data | torch.utils.data.Dataset",
    output: PathLike,
    recipe: str | Recipe = "finetune",
    *,
    loss: Loss | str | None = None,
    transform: Transform | None = None,
    names: Names = None,
    validation: "Data | torch.utils.data.Dataset | None" = None,
    validation_names: Names = None,
    teacher: nn.Module | None = None,
    use_depth: bool = True,
    stretch_depth: bool = False,
    device: str | torch.device | None = None,
    workers: int = 0,
    save_every: float = 120,
    progress: bool = True,
    **settings: Any,
) -> Any:
    """Train a model, save it in `output`, and return it in eval mode.

    The same call again resumes a run that was cut short; with more epochs, it continues a finished one.

    Args:
        model: From `create_model`, or of a class under `register_model`. It takes its new weights when the run ends.
        data: A data set's folder, explicit `Folders`, or a list of either; or a torch data set whose items are
            (rgb, depth, mask), shaped 3,H,W and 1,H,W and 1,H,W, in [0, 1].
        output: A new folder for the run's state, its log and the model.
        recipe: A recipe's name, or a `Recipe`.
        loss: Your own `loss(outputs, mask)`, or "bce" or "bce_iou". `outputs` is what your module returned or, for
            our models, the list of logits and side outputs.
        transform: Your own function from (rgb, depth, mask) to the same, applied after the recipe's augmentation.
        names: Train on only these images: a list, or a text file with one on each line.
        validation: Data to score at the start and after each epoch. The weights that score best are then saved.
        validation_names: Images to validate on, from `validation` or else from `data`. They are not trained on.
        teacher: A model that supplies masks for data sets that have none.
        use_depth: False says that there is no depth, or ignores it.
        stretch_depth: Accept depth of another shape than the photo's, as the same view.
        device: The default is the best one here.
        workers: The number of processes that load images.
        save_every: The most seconds between saves of the state.
        progress: Show a progress bar and each validation score.
        **settings: Change fields of the recipe, such as `epochs=20`.
    """
    given, folder, place = unwrap(model), Path(output), choose_device(device)
    if isinstance(loss, str):
        settings, loss = settings | {"loss": loss}, None
    recipe, teacher = get_recipe(recipe, **settings), None if teacher is None else unwrap(teacher)
    check_whole("workers", workers, 0, 1024)
    source, held_out = _sources(
        data, validation, names, validation_names, teacher, recipe, folder, use_depth, stretch_depth
    )
    check_rebuilds(given)

    with process_group(place), ExitStack() as stack:
        rank, world = rank_and_world()
        together(lambda: stack.enter_context(locked(folder)) if rank == 0 else None)
        header = together(lambda: read_header(folder))[0]
        recipe = recipe.fitted(given, len(source), header.get("identity", {}))
        identity = run_identity(given, recipe, source, world, teacher=teacher, loss=loss, transform=transform)
        if header:
            identity = resuming.check_same_run(folder, header, identity)
        working = resuming.working_copy(given, identity)
        batches = Batches(source, recipe, working.input_size, transform, rank, world)
        origin, began_in = resuming.starting_origin(given, header), header.get("began_in", FORMAT_VERSION)
        state = RunState(folder, identity, origin, source.checksums(), began_in)
        trainer = Trainer(working, recipe, place, loss)
        if header:
            together(lambda: resuming.check_same_data(state, header, state.restore(trainer), batches))
        if state.step > len(batches):
            raise FileExistsError(f"{folder} holds a run of {state.step} steps, more than the {len(batches)} asked for")

        loop = Loop(trainer, batches, state, held_out, progress)
        if state.step == len(batches):
            loop.say(f"{folder} has already finished its {state.step} steps. Ask for more epochs to continue it")
        else:
            together(loop.save)
        if teacher is not None and isinstance(source, Files):
            labeller = Predictor(teacher, device=place, precision="fp32")
            share = list(dict.fromkeys(source.labelled))[rank::world]
            together(lambda: write_missing_masks(labeller, share, stretch_depth, loop.speaks))
        loop.run(save_every, workers)

        _hand_over(given, working, state, source.describe(), loop)
        is_new = rank == 0 and resuming.saved_fingerprint(folder) != given.origin.fingerprint
        together(lambda: write_model(given, folder, LOCAL_ADDRESS, None, None) if is_new else None)
    return given.eval()


def _sources(
    data: Any,
    validation: Any,
    names: Names,
    validation_names: Names,
    teacher: nn.Module | None,
    recipe: Recipe,
    folder: Path,
    use_depth: bool,
    stretch_depth: bool,
) -> tuple[Files | Items, Files | Items | None]:
    """What to train on, and what to validate on."""
    held_out: Files | Items | None = None
    if is_torch_data(scored := data if validation is None else validation):
        if validation_names is not None:
            raise ValueError("validation_names goes with folders; to validate on part of a torch data set, split it")
        held_out = None if validation is None else Items(validation)
    elif validation is not None or validation_names is not None:
        samples = find_samples(scored, names=validation_names, use_depth=use_depth)
        held_out = Files(samples, samples, "none", stretch_depth)
    if is_torch_data(data):
        if names is not None or teacher is not None or not use_depth:
            raise ValueError("names, teacher and use_depth go with folders, not with a torch data set")
        return Items(data, resize=bool(recipe.sizes)), held_out
    found = find_samples(data, names=names, use_depth=use_depth, masks="required" if teacher is None else "optional")
    if validation_names is not None and isinstance(held_out, Files):
        reserved = {sample.place for sample in held_out.samples}
        if not (found := [sample for sample in found if sample.place not in reserved]):
            raise ValueError("validation_names lists every training image, so none is left to train on")
    return Files(found, with_mask_paths(found, folder / "teacher_masks"), recipe.augmentation, stretch_depth), held_out


def _hand_over(given: Any, working: Any, state: RunState, data: str, loop: Loop) -> None:
    """Give the caller's model the run's result: the best weights if there is validation, else the last."""
    best = state.best if loop.validation else None
    if best:
        working.load_state_dict(best.weights)
        loop.say(
            f"keeping the weights of step {best.step}"
            + " (the start: training did not improve on it)" * (not best.step)
        )
    merge_adapters(working)
    if resuming.migrated_options(given, state.identity):
        vars(given).update(vars(working.to(*placement(given))))
    given.load_state_dict(working.state_dict())
    given.input_size = working.input_size
    if best and not best.step:
        given.origin = replace(state.origin, fingerprint=fingerprint(given))
    else:
        given.origin = tuned_origin(state.origin, data, fingerprint(given))
