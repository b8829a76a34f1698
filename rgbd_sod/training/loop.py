"""The optimisation loop."""

import time
from collections.abc import Callable
from contextlib import nullcontext

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader
from tqdm import tqdm

from .._utils.processes import gather, rank_and_world
from ..inference.engines import PRECISIONS
from ..models.base import SaliencyModel
from .adapters import LowRank, add_adapters
from .batches import Batch, Batches, seed_for
from .losses import LOSSES
from .recipes import Recipe
from .state import RunFolder

LOG_EVERY = 20


class Trainer:
    """Takes optimiser steps on a model as a recipe says."""

    def __init__(self, model: SaliencyModel, recipe: Recipe, device: torch.device) -> None:
        self.model, self.recipe, self.device = model, recipe, device
        self._choose_what_learns()
        model.to(device)
        self.optimizer = self._make_optimizer()
        self.scaler = torch.amp.GradScaler(device.type, enabled=recipe.precision == "fp16")
        self.network = DistributedDataParallel(model) if rank_and_world()[1] > 1 else model

    def _choose_what_learns(self) -> None:
        backbone, recipe = self.model.backbone, self.recipe
        for layer in self.model.early_layers(recipe.frozen_stages):
            layer.requires_grad_(False)
        if recipe.rank:
            torch.default_generator.manual_seed(recipe.seed)
            add_adapters(backbone, lambda _, layer: recipe.rank if layer.weight.requires_grad else 0)
            adapters = [module for module in backbone.modules() if isinstance(module, LowRank)]
            factors = {id(part.weight) for adapter in adapters for part in (adapter.down, adapter.up)}
            for parameter in backbone.parameters():
                # Norm scales and biases are small, so they go on learning whole.
                if parameter.ndim > 1 and id(parameter) not in factors:
                    parameter.requires_grad_(False)

    def _make_optimizer(self) -> torch.optim.Optimizer:
        recipe = self.recipe
        pretrained = {id(parameter) for parameter in self.model.backbone.parameters()}
        learning = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        groups = [
            {"params": [p for p in learning if (id(p) in pretrained) == in_backbone], "full_lr": rate}
            for in_backbone, rate in ((False, recipe.lr), (True, recipe.backbone_lr))
        ]
        if recipe.optimizer == "sgd":
            return torch.optim.SGD(groups, momentum=0.9, weight_decay=recipe.weight_decay)
        return torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, fused=True)

    def _set_modes(self) -> None:
        self.network.train()
        scopes: dict[str, list[nn.Module]] = {"none": [], "backbone": [self.model.backbone], "all": [self.model]}
        for root in (*scopes[self.recipe.frozen_norms], *self.model.early_layers(self.recipe.frozen_stages)):
            for module in root.modules():
                if isinstance(module, _BatchNorm):
                    module.eval()

    def step(self, batch: Batch, rate_factor: float) -> float:
        """Take one optimiser step and return the loss, averaged over processes."""
        recipe = self.recipe
        dtype = None if recipe.precision == "fp32" else PRECISIONS[recipe.precision]
        self._set_modes()
        self.optimizer.zero_grad()
        total = torch.zeros((), device=self.device)
        parts = zip(*(planes.to(self.device).chunk(recipe.accumulation) for planes in batch), strict=True)
        for number, (rgb, depth, mask) in enumerate(parts, 1):
            postpone = isinstance(self.network, DistributedDataParallel) and number < recipe.accumulation
            with self.network.no_sync() if postpone else nullcontext():  # type: ignore[operator]
                with torch.autocast(self.device.type, dtype) if dtype else nullcontext():
                    outputs = self.network(rgb, depth, side_outputs=True)
                loss = LOSSES[recipe.loss](outputs, mask) / recipe.accumulation
                self.scaler.scale(loss).backward()
            total += loss.detach()
        if self.network is not self.model:
            dist.all_reduce(total.div_(dist.get_world_size()))

        self.scaler.unscale_(self.optimizer)
        gradients = [p.grad for p in self.model.parameters() if p.grad is not None]
        norm = nn.utils.get_total_norm(gradients)
        # In fp16 an overflowing gradient is routine: the scaler skips that step.
        if not total.isfinite() or not (norm.isfinite() or self.scaler.is_enabled()):
            raise FloatingPointError("the loss or its gradient is not finite")
        if recipe.clip_norm:
            nn.utils.clip_grads_with_norm_(self.model.parameters(), recipe.clip_norm, norm)
        if recipe.clip_value:
            nn.utils.clip_grad_value_(self.model.parameters(), recipe.clip_value)
        for group in self.optimizer.param_groups:
            group["lr"] = group["full_lr"] * rate_factor
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return float(total)


def run_steps(
    trainer: Trainer,
    batches: Batches,
    run: RunFolder,
    first_step: int,
    *,
    validate: Callable[[], dict[str, float]] | None,
    save_every: float,
    workers: int,
    progress: bool,
) -> None:
    """Train from `first_step` to the end, saving the state at most `save_every` seconds apart."""
    rank, _ = rank_and_world()
    total, recipe = len(batches), trainer.recipe
    validate_every = max(batches.steps_per_epoch, total // 100)
    loader = DataLoader(batches, batch_size=None, sampler=range(first_step, total), num_workers=workers)
    losses, saved_at = [], time.monotonic()
    with tqdm(loader, "training", total, initial=first_step, unit="step", disable=rank > 0 or not progress) as bar:
        for step, batch in enumerate(bar, first_step):
            gather(batch if isinstance(batch, Exception) else None)
            torch.manual_seed(seed_for(recipe.seed, step, rank))  # for backbones with dropout
            try:
                losses.append(trainer.step(batch, recipe.rate_factor(step, total)))
            except FloatingPointError as error:
                raise FloatingPointError(
                    f"training stopped at step {step + 1}: {error}. {run.path} holds the last good state; "
                    "try a lower learning rate"
                ) from None
            done = step + 1
            scores = validate() if validate and (done == total or done % validate_every == 0) else {}
            if rank > 0:
                continue
            if scores or done == total or done % LOG_EVERY == 0:
                loss = sum(losses) / len(losses)
                run.record({"step": done, "size": batches.size_at(step), "loss": round(loss, 5), **scores})
                bar.set_postfix(loss=f"{loss:.3f}")
                losses.clear()
            if done == total or time.monotonic() - saved_at >= save_every:
                run.save(done, trainer.model, trainer.optimizer, trainer.scaler)
                saved_at = time.monotonic()
