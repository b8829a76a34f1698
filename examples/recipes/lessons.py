"""What each model is asked to learn from a batch."""

import torch
import torch.nn.functional as F
from torch import nn

import rgbd_sod
from rgbd_sod.layers.basic import resize_like
from rgbd_sod.models.sidecar.network import resized
from rgbd_sod.models.sidecar.with_sam import SIDECAR_SCALE
from rgbd_sod.training.scenes.fields import axes, blur, chance, clouds, look_up, photo_region, step, uniform, whole

TEACHER, TEACHER_WIDTH = "sidecar_dinov2s.duts_nlpr_v4", 384


def edge_weights(mask):
    return 1 + 4 * (blur(mask, mask.shape[3] / 20) - mask).abs()


def weighted_loss(logits, target, weights):
    """Cross-entropy plus one less the soft intersection over union."""
    logits, pixels = logits.float(), (1, 2, 3)
    entropy = (weights * F.binary_cross_entropy_with_logits(logits, target, reduction="none")).sum(pixels)
    overlap = (weights * logits.sigmoid() * target).sum(pixels)
    union = (weights * (logits.sigmoid() + target)).sum(pixels) - overlap
    slack = 4e-4 * target[0].numel()  # or an empty mask would cost nearly 1 however faint the map
    return (entropy / (weights.sum(pixels) + 1) + 1 - (overlap + slack) / (union + slack)).mean()


class Masks(nn.Module):
    """Learn from the masks alone. `prepare` makes the arguments of `forward`."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def prepare(self, rgb, depth, mask, exact):
        return rgb, depth, mask, edge_weights(mask)

    def forward(self, rgb, depth, mask, weights):
        main, *side = (weighted_loss(x, mask, weights) for x in self.model.outputs(rgb, depth, side_outputs=True))
        return main + 0.4 * sum(side)


class Distilled(Masks):
    """Also learn the teacher's map, as a share `soft` of the target, and its last tokens, at weight `features`."""

    def __init__(self, model, soft, features):
        super().__init__(model)
        self.soft, self.features, self.seen, self.teachers = soft, features, {}, []
        for number, stage in enumerate(list(model.backbone)[-2:]):
            stage.register_forward_hook(lambda _, __, output, number=number: self.seen.__setitem__(number, output))
        with torch.no_grad():
            model.eval()(torch.zeros(1, 3, 64, 64, device=next(model.parameters()).device))
        self.to_tokens = nn.ModuleList(nn.Conv2d(self.seen[n].shape[1], TEACHER_WIDTH, 1) for n in range(2))

    def prepare(self, rgb, depth, mask, exact):
        if not self.teachers:  # a list, which keeps the teacher out of our parameters
            self.teachers.append(rgbd_sod.create_model(TEACHER).to(rgb.device))
            self.teachers[0].backbone.register_forward_hook(lambda _, __, output: self.teachers.append(output))
        with torch.no_grad():
            saliency = self.teachers[0](rgb, depth).float().sigmoid()
        tokens = self.teachers.pop()[:, -TEACHER_WIDTH:].float()
        return rgb, depth, torch.lerp(mask, saliency, self.soft), edge_weights(mask), tokens

    def forward(self, rgb, depth, mask, weights, tokens):
        loss = super().forward(rgb, depth, mask, weights)
        # FGA's batch holds the photos and then their depth maps.
        guess = sum(resize_like(layer(self.seen.pop(n)[: len(rgb)]), tokens) for n, layer in enumerate(self.to_tokens))
        return loss + self.features * (1 - F.cosine_similarity(guess.float(), tokens).mean())


class Outlines(Masks):
    """Teach SAM to draw what the frozen sidecar chooses."""

    def prepare(self, rgb, depth, mask, exact):
        # The sidecar knows its training images too well, so its maps are made as poor as they are on new ones.
        with torch.no_grad():
            chosen = self.model.sidecar.eval()(
                *resized((rgb, depth), 16, SIDECAR_SCALE * (1, 1, 0.8, 0.6)[whole(0, 3)])
            )
        chosen = resize_like(chosen.float(), rgb)
        (x, y), warp = axes(rgb), (clouds(rgb, whole(6, 20), channels=2) - 0.5) * uniform(rgb, -0.03, 0.05).clamp(min=0)
        chosen = look_up(chosen, x + warp[:, :1], y + warp[:, 1:], "border") * uniform(rgb, 0.5, 1.5).clamp(max=1)
        holes = step(clouds(rgb, whole(6, 18), "bicubic") - 0.8, 5) * chance(rgb, 0.2)
        chosen = torch.lerp(chosen, chosen.clamp(max=0) - uniform(rgb, 0, 3), holes)
        beside = photo_region(rgb) * step(blur(mask, rgb.shape[3] / 8) - 0.15, 6) * chance(rgb, 0.2)
        chosen = torch.lerp(chosen, chosen.clamp(min=0) + uniform(rgb, 0, 2), beside)
        # A model's labels say which object, but their outlines are no better than ours.
        near_outline = (blur(mask, 6) - 0.5).abs() < 0.48
        weights = (edge_weights(mask) + 3 * near_outline) * (exact | ~near_outline)
        return rgb, depth, chosen, mask, weights

    def forward(self, rgb, depth, chosen, mask, weights):
        return weighted_loss(self.model.draw(rgb, depth, chosen), mask, weights)
