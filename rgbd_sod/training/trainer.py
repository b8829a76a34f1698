"""One optimiser step."""

from contextlib import nullcontext
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.parallel import DistributedDataParallel

from .._utils.processes import PRECISIONS, rank_and_world
from ..data.dataset import Item
from ..models.base import SaliencyModel
from ..models.calling import backbone_of, early_layers
from .adapters import LowRank, add_adapters
from .losses import LOSSES, Loss
from .recipes import Recipe
from .scenes import robust_mix


class Trainer:
    """Takes optimiser steps on a model as a recipe says."""

    def __init__(self, model: nn.Module, recipe: Recipe, device: torch.device, loss: Loss | None = None) -> None:
        self.model, self.recipe, self.device = model, recipe, device
        self.loss = loss.to(device) if isinstance(loss, nn.Module) else loss or LOSSES[recipe.loss]
        self.ours = isinstance(model, SaliencyModel)
        self._choose_what_learns()
        model.to(device)
        self.optimizer = self._make_optimizer()
        self.scaler = torch.amp.GradScaler(device.type, enabled=recipe.precision == "fp16")
        self.network: Any = model
        if rank_and_world()[1] > 1:
            self.network = DistributedDataParallel(model, find_unused_parameters=not self.ours)

    def _choose_what_learns(self) -> None:
        recipe = self.recipe
        for layer in early_layers(self.model, recipe.frozen_stages):
            layer.requires_grad_(False)
        if recipe.rank:
            if not list((backbone := backbone_of(self.model)).parameters()):
                raise ValueError(
                    f"rank={recipe.rank} puts adapters on a model's `backbone`, and this one has none. Use rank=0"
                )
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
        pretrained = {id(parameter) for parameter in backbone_of(self.model).parameters()}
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
        scopes: dict[str, list[nn.Module]] = {"none": [], "backbone": [backbone_of(self.model)], "all": [self.model]}
        for root in (*scopes[self.recipe.frozen_norms or "none"], *early_layers(self.model, self.recipe.frozen_stages)):
            for module in root.modules():
                if isinstance(module, _BatchNorm):
                    module.eval()

    def backward(self, batch: Item) -> float:
        """Compute a batch's gradients and return its mean loss. If this fails, the model is as it was."""
        self._set_modes()
        learning = (module for module in self.model.modules() if module.training)
        statistics = [(buffer, buffer.clone()) for module in learning for buffer in module.buffers(recurse=False)]
        try:
            return self._backward(
                *(planes.to(self.device, non_blocking=self.device.type == "cuda") for planes in batch)
            )
        except BaseException:
            for buffer, before in statistics:
                buffer.copy_(before)
            raise

    def _backward(self, rgb: Tensor, depth: Tensor, mask: Tensor) -> float:
        recipe = self.recipe
        dtype = None if recipe.precision == "fp32" else PRECISIONS[recipe.precision]
        batch = robust_mix(rgb, depth, mask, recipe.spoil_share) if recipe.robust_mix else (rgb, depth, mask)
        self.optimizer.zero_grad()
        total = torch.zeros((), device=self.device)
        parts = zip(*(planes.chunk(recipe.accumulation) for planes in batch), strict=True)
        for number, (rgb, depth, mask) in enumerate(parts, 1):
            postpone = isinstance(self.network, DistributedDataParallel) and number < recipe.accumulation
            with self.network.no_sync() if postpone else nullcontext():
                with torch.autocast(self.device.type, dtype) if dtype else nullcontext():
                    outputs = self.network(rgb, depth, side_outputs=True) if self.ours else self.network(rgb, depth)
                    loss = self.loss(outputs, mask)
                if not isinstance(loss, Tensor) or loss.numel() != 1 or not loss.requires_grad:
                    raise ValueError("the loss must return a tensor of one number, computed from the model's outputs")
                loss = loss.sum() / recipe.accumulation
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
        return float(total)

    def update(self, rate_factor: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = group["full_lr"] * rate_factor
        self.scaler.step(self.optimizer)
        self.scaler.update()
