"""Train changes in the form that they ship in, and write the file that `rgbd_sod.zoo.changes` reads."""

import torch
import torch.nn.functional as F
from torch import nn

from rgbd_sod._utils.tensor_files import write_tensors
from rgbd_sod.zoo.changes import BLOCK, FORMAT_VERSION, decode

# Smaller tensors cost little to keep whole, and the heads among them matter most.
SMALLEST_CODED = 2048


def encode(matrix, bits):
    """Return the codes, and a scale for each block."""
    largest = 2 ** (bits - 1) - 1
    blocks = F.pad(matrix.flatten(), (0, -matrix.numel() % BLOCK)).view(-1, BLOCK)
    scales = (blocks.abs().amax(1, keepdim=True) / largest).bfloat16()  # fp16 would flush tiny ones to zero
    codes = ((blocks / scales).nan_to_num().round().clamp(-largest, largest) + largest).byte()
    return (16 * codes[:, ::2] + codes[:, 1::2] if bits == 4 else codes), scales


class Changes:
    """A model's weights as a base plus changes, which for large layers are products of two thin factors.

    The model stays plain: factors get their gradients from the layer's, and `merge` writes them back into it.
    """

    def __init__(self, model, base, rank_for, eight_bits_up_to):
        self.model, self.base = model, base
        self.factors, self.whole, self.coded, self.rounded = {}, {}, {}, []
        for key, weight in model.named_parameters():
            if weight.requires_grad and weight.ndim > 1 and weight.numel() >= SMALLEST_CODED:
                outputs, inputs = weight.flatten(1).shape
                rank = rank_for(key, weight) if key in base else 0
                if 0 < rank * (outputs + inputs) < 0.6 * weight.numel():
                    down = torch.randn(rank, inputs, device=weight.device) / (3 * inputs) ** 0.5
                    self.factors[key] = weight, nn.Parameter(weight.new_zeros(rank, outputs)), nn.Parameter(down)
                else:
                    self.whole[key] = weight
        # Each is (name, tensor, base, bits). The coarsest go first, while the most is left to make up for them.
        self.parts = [(f"{key}:down", down, 0, 4) for key, (_, _, down) in self.factors.items()]
        self.parts += [(f"{key}:up", up, 0, 4) for key, (_, up, _) in self.factors.items()]
        for key, weight in self.whole.items():
            self.parts.append(
                (f"{key}:change", weight, base.get(key, 0), 8 if weight.numel() <= eight_bits_up_to else 4)
            )
        self.parts.sort(key=lambda part: part[3])

    @torch.no_grad()
    def pass_gradients(self):
        for weight, up, down in self.factors.values():
            gradient, weight.grad = weight.grad.flatten(1), None
            up.grad, down.grad = down @ gradient.T, up @ gradient
        for tensor in self.rounded:
            tensor.grad = None

    @torch.no_grad()
    def merge(self):
        for key, (weight, up, down) in self.factors.items():
            torch.addmm(self.base[key].flatten(1), up.T, down, out=weight.view(len(weight), -1))

    @torch.no_grad()
    def round(self, share):
        """Round this share of the changes to what the file can hold, and fix them. The rest learn to make up for it."""
        for name, tensor, base, bits in self.parts[len(self.rounded) : int(share * len(self.parts))]:
            self.coded[name], self.coded[f"{name}:scales"] = codes = encode(tensor - base, bits)
            tensor.copy_(base + decode(*codes)[: tensor.numel()].view(tensor.shape))
            self.rounded.append(tensor)
        self.merge()

    @torch.no_grad()
    def finish(self, kept_share):
        """Round all, and keep this share of every change. Part of a change keeps more of what the base did well."""
        self.round(1)
        for key, value in self.model.state_dict().items():
            if key in self.base and value.is_floating_point():
                value.lerp_(self.base[key], 1 - kept_share)
        for _, up, _ in self.factors.values():
            up.mul_(kept_share)
        self.rounded.clear()
        self.round(1)

    def write(self, path, base_checksum):
        changed = {key: [len(up), *weight.shape] for key, (weight, up, _) in self.factors.items()}
        changed |= {key: [0, *weight.shape] for key, weight in self.whole.items()}
        tensors = {
            # Running statistics can leave half precision's range.
            key: value.half() if value.is_floating_point() and value.half().isfinite().all() else value
            for key, value in self.model.state_dict().items()
            if key not in changed and not (key in self.base and torch.equal(value, self.base[key]))
        }
        header = {"format_version": FORMAT_VERSION, "base": base_checksum, "changed": changed}
        write_tensors(path, tensors | self.coded, header)
