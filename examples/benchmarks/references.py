"""RD3D and FGA written the plain way, on the real models' parameters: the baselines for speed and for tests."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import nn


def _conv3d(conv, x):
    return F.conv3d(x, conv.weight, conv.bias, conv.stride, conv.padding, conv.dilation, conv.groups)


def _norm3d(folded, x):
    norm = folded.norm
    return F.batch_norm(x, norm.running_mean, norm.running_var, norm.weight, norm.bias, norm.training, eps=norm.eps)


def _blocks(blocks, x):
    for conv, norm, _ in blocks:
        x = _norm3d(norm, _conv3d(conv, x)).relu_()
    return x


def _residual(block, x):
    shortcut = x if block.downsample is None else _norm3d(block.downsample[1], _conv3d(block.downsample[0], x))
    y = _norm3d(block.bn1, _conv3d(block.conv1, x)).relu_()
    y = _norm3d(block.bn2, _conv3d(block.conv2, y))
    if hasattr(block, "conv3"):
        y = _norm3d(block.bn3, _conv3d(block.conv3, y.relu_()))
    return y.add_(shortcut).relu_()


def plain_rd3d(model, rgb, depth):
    """The default RD3D on a ResNet, with `Conv3d` over B,C,T,H,W tensors."""
    x = torch.stack([model.normalise(rgb), depth.expand(-1, 3, -1, -1)], dim=2)
    stem = model.backbone[0]
    levels = [_norm3d(stem.bn1, _conv3d(stem.conv1, x)).relu_()]
    x = F.max_pool3d(levels[0], (1, 3, 3), (1, 2, 2), (0, 1, 1))
    for stage in list(model.backbone)[1:]:
        for block in stage[-1]:
            x = _residual(block, x)
        levels.append(x)
    f = [_blocks(reduction, level) for reduction, level in zip(model.reductions, levels, strict=True)]

    projected = {}
    for source, chain in enumerate(model.back_projections):
        x = f[source]
        for target, step in enumerate(chain, source + 1):
            projected[source, target] = x = _blocks([step], x)
    x = f[4]
    for i in (3, 2, 1, 0):
        level = model.decoder[i]
        x = F.interpolate(x, (x.shape[2], *f[i].shape[3:]), mode="trilinear", align_corners=True)
        x = _blocks([level.upsampled], x)
        x = torch.cat([x, f[i], *(projected[source, i] for source in reversed(range(i)))] if i else [f[0], x], dim=2)
        mixed = _blocks(level.mix, x)
        weights = level.attention.fc(mixed.mean((3, 4)).flatten(1)).sigmoid().view(*mixed.shape[:3], 1, 1)
        x = _blocks([level.reduce_time], x + mixed * weights)
    return F.interpolate(model.head(x[:, :, 0]), rgb.shape[2:], mode="bilinear", align_corners=True)


def plain_gate(gate, x):
    """Equation 8 under ordinary autograd."""
    batch, channels = x.shape[:2]
    channel = gate.channel_norm(gate.channel(F.adaptive_avg_pool2d(x, 2).flatten(1))).sigmoid()
    spatial = gate.spatial.norm(nn.Conv2d.forward(gate.spatial.conv, x)).sigmoid()
    return (channel.view(batch, channels, -1) @ spatial.flatten(2) / gate.factors).view(x.shape) * x


def plain_fga(model, rgb, depth):
    """The default FGA on VGG, equation by equation. Returns both supervised outputs."""

    def conv(module, x):
        return nn.Conv2d.forward(module.conv, plain_gate(module.gate, x))

    def aggregate(module, *maps):
        size = maps[0].shape[2:]
        joined = torch.cat([x if x.shape[2:] == size else F.interpolate(x, size, mode="bilinear") for x in maps], 1)
        return conv(module.conv, F.relu(module.norm(joined)))

    photo, depth, levels = model.normalise(rgb), model.normalise(depth), []
    for stage, early in zip(model.backbone, [None, *model.early], strict=True):
        for layer in stage:
            plain = partial(nn.Conv2d.forward, layer) if isinstance(layer, nn.Conv2d) else layer
            photo, depth = plain(photo), plain(depth)
        if early is not None:
            shared = plain_gate(early.gate, (photo + depth) / 2)
            photo, depth = photo + early.alpha * early.to_photo(shared), depth + early.alpha * early.to_depth(shared)
        levels.append((photo, depth))
    del levels[4]
    down = []
    for i in (4, 3, 2, 1, 0):
        features = conv(model.reduce_photo[i], levels[i][0]), conv(model.reduce_depth[i], levels[i][1])
        down.insert(0, aggregate(model.top_down[i], *features, *down[:1]))
    up = [aggregate(model.holistic, *down)]
    for module, level in zip(model.bottom_up, down[1:], strict=True):
        up.append(aggregate(module, level, F.max_pool2d(up[-1], 2)))
    return [model.head(aggregate(model.final, *up)), model.side_head(up[0])]
