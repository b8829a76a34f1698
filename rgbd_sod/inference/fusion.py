"""Rewrite a copy of a network for inference: norms and activations folded into plain 2D convolutions."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor, nn

from ..models.base import SaliencyModel
from ..models.calling import agree, main_logits, probe_input, snapshot
from ..models.rd3d.folded import FoldedConv3d, FoldedNorm
from .fused_layers import ACTIVATIONS, FusedConv, FusedLinear

_CONVOLUTIONS = (nn.Conv2d, FoldedConv3d)
_NORMS = (nn.BatchNorm2d, nn.SyncBatchNorm)
# Packages whose blocks we know to pass a layer's output straight to the next.
_KNOWN = ("torch.", "torchvision.", "timm.", "rgbd_sod.")
_PROBE_SIZE = 64


@dataclass
class _Call:
    name: str
    module: Any
    input_channels: int
    # Whether its input is the previous call's output, untouched.
    follows: bool


@torch.inference_mode(False)
@torch.no_grad()
@torch.autocast("cpu", enabled=False)
def fuse(model: Any, *, portable: bool = False) -> nn.Module:
    """Return a float32 eval-mode copy on the CPU that computes the same thing. `portable` suits export.

    The rewrite is checked against the model on a probe, and a copy that differs is not used.
    """
    network = snapshot(model).cpu()
    probe = probe_input(_PROBE_SIZE if isinstance(model, SaliencyModel) else model.input_size)
    with suppress(Exception):  # a user's own code may depend on the layers as they were, in any way
        calls, expected = _trace(network, probe)
        _rewrite(network, calls, portable)
        if agree(main_logits(expected, probe[0]), main_logits(network(*probe), probe[0])):
            return network.eval()
    return snapshot(model).cpu()


def _rewrite(network: nn.Module, calls: list[_Call], portable: bool) -> None:
    uses = Counter(id(call.module) for call in calls)

    def parent(call: _Call) -> nn.Module:
        return network.get_submodule(call.name.rpartition(".")[0])

    def replaceable(call: _Call) -> bool:
        watched = any(m._forward_hooks or m._forward_pre_hooks or "forward" in vars(m) for m in call.module.modules())
        return uses[id(call.module)] == 1 and not watched and type(parent(call)).__module__.startswith(_KNOWN)

    if len(calls) > 1 and all(map(replaceable, calls[-2:])) and _are_conv_and_head(*calls[-2:]):
        head = calls.pop()
        _absorb(calls[-1].module, head.module)
        network.set_submodule(head.name, nn.Identity())

    for position, call in enumerate(calls):
        layer = call.module
        if type(layer) not in (nn.Linear, *_CONVOLUTIONS) or not replaceable(call):
            continue
        if type(layer) is nn.Linear:
            if not portable:
                network.set_submodule(call.name, FusedLinear(layer.weight, layer.bias))
            continue
        if layer.padding_mode != "zeros" or isinstance(layer.padding, str):
            continue
        after = list(takewhile(lambda later: later.follows and replaceable(later), calls[position + 1 : position + 3]))
        if after and _are_conv_and_norm(call, after[0]):
            norm = _stock_norm(after[0].module)
            layer.weight, layer.bias = nn.utils.fuse_conv_bn_weights(
                layer.weight, layer.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
            )
            network.set_submodule(after.pop(0).name, nn.Identity())
        # Only an in-place activation: then nothing else can need the value before it.
        activation = None
        if after and type(after[0].module) in ACTIVATIONS and after[0].module.inplace:
            activation = after[0].module
            network.set_submodule(after[0].name, nn.Identity())
        network.set_submodule(call.name, FusedConv(layer, call.input_channels, activation, portable))
        layer.weight = None  # frees it now, which keeps the peak low


def _are_conv_and_head(conv: _Call, head: _Call) -> bool:
    layers = conv.module, head.module
    if not head.follows or not all(type(layer) is nn.Conv2d and layer.groups == 1 for layer in layers):
        return False
    return head.module.kernel_size == head.module.stride == (1, 1) and head.module.padding == (0, 0)


def _absorb(conv: Any, head: Any) -> None:
    """Make `conv` give the output of the 1x1 `head` after it. For FGA that is 1 full-size map instead of 64."""
    mix = head.weight.flatten(1)
    bias = nn.functional.linear(mix.new_zeros(conv.out_channels) if conv.bias is None else conv.bias, mix, head.bias)
    conv.weight, conv.bias = nn.Parameter(torch.tensordot(mix, conv.weight, 1)), nn.Parameter(bias)


def _stock_norm(module: Any) -> Any:
    return module.norm if isinstance(module, FoldedNorm) else module


def _are_conv_and_norm(conv: _Call, after: _Call) -> bool:
    norm = _stock_norm(after.module)
    # Within one block, nothing else reads a convolution's output before its norm.
    siblings = conv.name.rpartition(".")[0] == after.name.removesuffix(".norm").rpartition(".")[0]
    return siblings and type(norm) in _NORMS and norm.running_mean is not None


def _trace(network: nn.Module, example: tuple[Tensor, ...]) -> tuple[list[_Call], Any]:
    """Run the network once, and return which layer fed which, and the output."""
    calls: list[_Call] = []
    last: list[Any] = [None, 0]
    handles = []

    def watch(name: str, module: nn.Module) -> None:
        def before(_: nn.Module, inputs: tuple[Any, ...]) -> None:
            # The version counts in-place changes, such as a residual added with +=.
            follows = bool(inputs) and inputs[0] is last[0] and inputs[0]._version == last[1]
            is_map = bool(inputs) and isinstance(inputs[0], Tensor) and inputs[0].ndim == 4
            calls.append(_Call(name, module, inputs[0].shape[1] if is_map else 0, follows))

        def after(_: nn.Module, __: object, output: Any) -> None:
            last[:] = output, getattr(output, "_version", 0)

        if isinstance(module, (FoldedNorm, *_NORMS)) or not list(module.children()):
            if name and not isinstance(module, nn.Identity):
                handles.extend([module.register_forward_pre_hook(before), module.register_forward_hook(after)])
        else:
            for child_name, child in module.named_children():
                watch(f"{name}.{child_name}".lstrip("."), child)

    watch("", network)
    output = network(*example)
    for handle in handles:
        handle.remove()
    return calls, output
