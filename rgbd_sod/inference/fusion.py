"""Rewrite a copy of a network for inference: norms and ReLUs folded into plain 2D convolutions."""

import copy
from collections import Counter
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor, nn

from ..models.fga.tiled import TiledConv2d
from ..models.rd3d.folded import FoldedConv3d, FoldedNorm, neighbourhoods, per_slice

_CONVOLUTIONS = (nn.Conv2d, FoldedConv3d, TiledConv2d)
_NORMS = (nn.BatchNorm2d, nn.SyncBatchNorm)


class FusedConv(nn.Module):
    """A constant 2D convolution, with its ReLU if it has one."""

    weight: Tensor
    bias: Tensor

    def __init__(self, conv: Any, input_shape: torch.Size, relu: bool, portable: bool) -> None:
        super().__init__()
        self.relu, self.channels, self.packed = relu, conv.in_channels, None
        self.input_shape, self.gathers, self.side_by_side = list(input_shape), False, False
        weight, bias, self.groups = conv.weight, conv.bias, conv.groups
        if isinstance(conv, FoldedConv3d):
            slices = input_shape[1] // conv.in_channels
            # The free view needs channels-last memory, which an exported graph can't count on.
            self.side_by_side = not portable and conv.kernel_size == conv.stride == (1, 1, 1)
            self.gathers = conv.gathers_neighbours(slices)
            weight, bias, self.groups = conv.as_2d(1 if self.side_by_side else slices)
            self.input_shape[1] = weight.shape[1] * self.groups
            self.input_shape[3] *= slices if self.side_by_side else 1
        self.stride, self.padding, self.dilation = conv.stride[-2:], conv.padding[-2:], conv.dilation[-2:]
        layout = torch.contiguous_format if portable else torch.channels_last
        self.register_buffer("weight", weight.detach().clone(memory_format=layout))
        self.register_buffer("bias", weight.new_zeros(len(weight)) if bias is None else bias.detach().clone())

    def pack_for_cpu(self) -> None:
        """Store the weight in oneDNN's own layout, which it would otherwise rebuild on every call."""
        geometry = (self.padding, self.stride, self.dilation, self.groups)
        self.packed = torch.ops.mkldnn._reorder_convolution_weight(self.weight, *geometry, self.input_shape)
        self.weight = self.weight.new_empty(0)

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.bias.dtype)
        if self.side_by_side:
            return per_slice(self._convolve, x, self.channels)
        return self._convolve(neighbourhoods(x, self.channels) if self.gathers else x)

    def _convolve(self, x: Tensor) -> Tensor:
        if self.packed is not None:
            geometry = (self.padding, self.stride, self.dilation, self.groups)
            after = "relu" if self.relu else "none"
            return torch.ops.mkldnn._convolution_pointwise(x, self.packed, self.bias, *geometry, after, [], "")
        x = torch.conv2d(x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups)
        return x.relu_() if self.relu else x


@dataclass
class _Call:
    name: str
    module: Any
    input_shape: torch.Size
    # Whether its input is the previous call's output, untouched.
    follows: bool


@torch.inference_mode(False)
@torch.no_grad()
def fuse(network: nn.Module, example: tuple[Tensor, ...], *, portable: bool = False) -> nn.Module:
    """Return a float32 eval-mode copy that computes the same thing. `portable` suits export to other runtimes.

    The example's values don't matter: it is run once to see which layer feeds which.
    """
    network = copy.deepcopy(network).float().eval().requires_grad_(False)
    calls = _trace(network, example)
    uses = Counter(call.name for call in calls)
    for position, call in enumerate(calls):
        conv = call.module
        if type(conv) not in _CONVOLUTIONS or uses[call.name] > 1:
            continue
        if conv.padding_mode != "zeros" or isinstance(conv.padding, str):
            continue
        after = list(takewhile(lambda later: later.follows and uses[later.name] == 1, calls[position + 1 :]))
        if after and _are_conv_and_norm(call, after[0]):
            norm = _stock_norm(after[0].module)
            conv.weight, conv.bias = nn.utils.fuse_conv_bn_weights(
                conv.weight, conv.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
            )
            network.set_submodule(after.pop(0).name, nn.Identity())
        # Only an in-place ReLU: then nothing else can need the value before it.
        relu = bool(after) and type(after[0].module) is nn.ReLU and after[0].module.inplace
        if relu:
            network.set_submodule(after[0].name, nn.Identity())
        network.set_submodule(call.name, FusedConv(conv, call.input_shape, relu, portable))
        conv.weight = None  # frees it now, which keeps the peak low
    return network.eval()


def _stock_norm(module: Any) -> Any:
    return module.norm if isinstance(module, FoldedNorm) else module


def _are_conv_and_norm(conv: _Call, after: _Call) -> bool:
    norm = _stock_norm(after.module)
    # Within one block, nothing else reads a convolution's output before its norm.
    siblings = conv.name.rpartition(".")[0] == after.name.removesuffix(".norm").rpartition(".")[0]
    return siblings and type(norm) in _NORMS and norm.running_mean is not None


def _trace(network: nn.Module, example: tuple[Tensor, ...]) -> list[_Call]:
    calls: list[_Call] = []
    last: list[Any] = [None, 0]
    handles = []

    def watch(name: str, module: nn.Module) -> None:
        def before(_: nn.Module, inputs: tuple[Any, ...]) -> None:
            # The version counts in-place changes, such as a residual added with +=.
            follows = bool(inputs) and inputs[0] is last[0] and inputs[0]._version == last[1]
            calls.append(_Call(name, module, getattr(inputs[0], "shape", None) if inputs else None, follows))  # type: ignore[arg-type]

        def after(_: nn.Module, __: object, output: Any) -> None:
            last[:] = output, getattr(output, "_version", 0)

        if isinstance(module, (FoldedNorm, *_NORMS)) or not list(module.children()):
            if name and not isinstance(module, nn.Identity):
                handles.extend([module.register_forward_pre_hook(before), module.register_forward_hook(after)])
        else:
            for child_name, child in module.named_children():
                watch(f"{name}.{child_name}".lstrip("."), child)

    watch("", network)
    network(*example)
    for handle in handles:
        handle.remove()
    return calls
