"""The loop that trains shipped weights. Unlike `rgbd_sod.train`, it keeps its data on the device and distils."""

import math
import re
import time
from dataclasses import dataclass
from functools import cached_property

import torch
from lessons import Distilled, Masks, Outlines
from packing import Changes
from ship import new_record
from workspace import augmented, in_memory

import rgbd_sod
from rgbd_sod._utils.atomic import replacing
from rgbd_sod._utils.processes import choose_device
from rgbd_sod.inference.torch_engine import native_precision
from rgbd_sod.training.scenes import robust_mix
from rgbd_sod.training.scenes.fields import chance
from rgbd_sod.zoo.shipped import base_state, pretrained_state

WARM_UNTIL, DECAY_FROM, ROUND_FROM, ROUND_UNTIL = 0.02, 0.2, 0.9, 0.99
SAVE_EVERY, LOG_EVERY = 120, 100


@dataclass(frozen=True)
class Plan:
    continues: str
    labels: str  # who labels NLPR
    size: int
    steps: int
    batch_size: int
    rank: int  # of the changes to large pretrained layers; 0 trains them whole
    lr: float
    backbone_lr: float
    spoil_share: float
    factor_lr: float = 0
    seed: int = 0  # of the first batch, and one more for each step
    training_sizes: tuple[int, ...] = ()  # in turn, if not `size`
    full_size_from: float = 1  # the share of the schedule after which only `size` is used
    frozen: str = "$"  # matches the names of parameters that don't learn
    fixed_statistics: bool = False  # of batch norm, which a small batch of mixed scenes would upset
    starts_as: str = ""  # weights for the parts that learn, if not the base's
    duts_every: int = 1
    nlpr_share: float = 0.17
    unmixed_share: float = 0  # of samples that skip the robust mix
    soft: float = 0
    features: float = 0
    eight_bits_up_to: int = 30_000
    kept_share: float = 1  # of the change from the earlier tag


class Stage:
    def __init__(self, name, plan, space):
        torch.manual_seed(plan.seed)
        self.plan, self.space, self.device = plan, space, choose_device()
        self.model = model = rgbd_sod.create_model(name.split(".")[0], pretrained="backbone", input_size=plan.size)
        self.record = new_record(name, model, plan)
        self.pretrained = {key: value.clone() for key, value in pretrained_state(model).items()}
        model.to(self.device)
        for key, parameter in model.named_parameters():
            parameter.requires_grad_(not re.match(f"{plan.frozen}|.*(pos_embed|cls_token)", key))
        if self.record.continues_in:
            self.lesson = Outlines(model)
        else:
            self.lesson = Distilled(model, plan.soft, plan.features) if plan.soft or plan.features else Masks(model)
        self.lesson.to(self.device)
        self.sizes = plan.training_sizes or (plan.size,)
        self.stored_size = plan.size if plan.full_size_from < 1 else max(self.sizes)

    @cached_property
    def duts(self):
        return in_memory(self.space.duts[:: self.plan.duts_every], self.stored_size, self.device)

    def autocast(self):
        return torch.autocast(self.device.type, torch.bfloat16, enabled=native_precision(self.device) == "bf16")

    def begin(self):
        """Load the earlier weights, and choose what learns at which rate."""
        plan, state = self.plan, self.model.state_dict()
        base, self.base_checksum = base_state(self.record, self.pretrained)
        for key, value in base.items():  # a layer that has gained inputs starts with zeros for them
            state[key].zero_()[tuple(map(slice, value.shape))] = value
        base = {key: value.to(self.device) for key, value in base.items() if value.shape == state[key].shape}
        if plan.starts_as:
            for key, value in rgbd_sod.create_model(plan.starts_as).state_dict().items():
                if not re.match(plan.frozen, key):
                    state[key].copy_(value)
        for key, value in state.items():
            if key.endswith(".alpha") and not value:  # at exactly 0, nothing behind it gets a gradient
                value.fill_(0.2)

        def rank_for(key, weight):
            if key in self.pretrained:
                return plan.rank
            return 0 if weight.numel() < 10**5 else 16 if weight.ndim == 2 else 32 if key.startswith("early") else 0

        self.changes = changes = Changes(self.model, base, rank_for, plan.eight_bits_up_to)
        factors = [factor for _, *pair in changes.factors.values() for factor in pair]
        groups = [{"params": factors, "full": plan.factor_lr}]
        groups += [{"params": [], "full": rate} for rate in (plan.backbone_lr, plan.lr)]
        for key, parameter in self.lesson.named_parameters():
            key = key.removeprefix("model.")
            if parameter.requires_grad and key not in changes.factors:
                groups[1 if key in self.pretrained else 2]["params"].append(parameter)
        self.optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.01, fused=True)

    def batch(self, step, progress, nlpr):
        plan, count = self.plan, self.plan.batch_size
        torch.manual_seed(plan.seed + step)
        duts, real = (data[torch.randint(len(data), (count,), device=self.device)] for data in (self.duts, nlpr))
        exact = torch.rand(count, 1, 1, 1, device=self.device) > plan.nlpr_share
        size = self.sizes[step % len(self.sizes)] if progress < plan.full_size_from else plan.size
        plain = augmented(torch.where(exact, duts, real), size)
        mixed = robust_mix(*plain, plan.spoil_share)
        unmixed = chance(plain[0], plan.unmixed_share)
        return *(torch.where(unmixed, *pair) for pair in zip(plain, mixed, strict=True)), exact

    def learn(self, batch, progress):
        with self.autocast():
            loss = self.lesson(*self.lesson.prepare(*batch))
        loss.backward()
        self.changes.pass_gradients()
        learning = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        # The fused optimiser skips a step that is flagged so, and nothing has to wait for the GPU.
        self.optimizer.found_inf = (~torch.nn.utils.clip_grad_norm_(learning, 1.0).isfinite()).float()
        rate = min(1, 0.02 + progress / WARM_UNTIL, 0.01 + (1 - progress) / (1 - DECAY_FROM))
        for group in self.optimizer.param_groups:
            group["lr"] = group["full"] * rate
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.changes.merge()
        return loss.detach()

    def train(self, seconds=None):
        self.begin()
        nlpr = in_memory(self.space.nlpr(self.plan.labels)[0], self.stored_size, self.device)
        path, step, elapsed, losses = self.space.runs / f"{self.record.name}.pt", 0, 0, []
        factors = torch.nn.ParameterList(self.optimizer.param_groups[0]["params"])
        parts = {"lesson": self.lesson, "factors": factors, "optimizer": self.optimizer}
        if path.exists():
            saved = torch.load(path, self.device)
            step, elapsed = saved["step"], saved["elapsed"]
            for name, part in parts.items():
                part.load_state_dict(saved[name])
        self.lesson.train(not self.plan.fixed_statistics)
        print(f"{len(self.duts)} + {len(nlpr)} images, from step {step}", flush=True)
        saved_at = time.monotonic()
        started = saved_at - elapsed
        while (progress := max(step / self.plan.steps, elapsed / (seconds or math.inf))) < 1:
            if progress > ROUND_FROM:
                self.changes.round((progress - ROUND_FROM) / (ROUND_UNTIL - ROUND_FROM))
            losses.append(self.learn(self.batch(step, progress, nlpr), progress))
            step, elapsed = step + 1, time.monotonic() - started
            if step % LOG_EVERY == 0:
                print(f"step {step}, {elapsed:.0f} s: loss {torch.stack(losses).mean():.4f}", flush=True)
                losses.clear()
            if time.monotonic() - saved_at > SAVE_EVERY and not self.changes.coded:
                with replacing(path) as partial:
                    torch.save(
                        {n: p.state_dict() for n, p in parts.items()} | {"step": step, "elapsed": elapsed}, partial
                    )
                saved_at = time.monotonic()
        self.changes.finish(self.plan.kept_share)
        print(f"ended after {step} steps and {elapsed:.0f} s", flush=True)
