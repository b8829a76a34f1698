"""Cheap stand-ins that train only the coarse levels of RD3D and FGA, on the photo.

Finding the object takes many images, and the coarse levels do it. Tracing its edge takes few, but the fine
levels and the depth stream are most of the cost. So the first stage leaves those out and sees several
times as many images in the same time. The layers are the real model's, so it keeps all that they learn.
"""

import torch
from torch import nn

from rgbd_sod.layers.basic import channels_last, resize_like
from rgbd_sod.models import fga, rd3d
from rgbd_sod.models.base import Origin, SaliencyModel

FIRST_LEVEL = 2  # counted from 0
LOGIT_GAIN = 4


class CoarseRD3D(SaliencyModel):
    """Takes an RD3D with the Siamese encoder, which inflates exactly into the 3D one."""

    def __init__(self, model):
        super().__init__(model.input_size)
        self.origin = Origin("coarse_rd3d", model.origin.options)
        self.normalise, self.backbone = model.normalise, model.backbone
        self.reductions, self.decoder = model.reductions[FIRST_LEVEL:], model.decoder[FIRST_LEVEL:]
        self.head = nn.Conv2d(rd3d.WIDTH, 1, 1)

    def outputs(self, rgb, depth, side_outputs):
        photo = self.backbone(channels_last(self.normalise(rgb)))[FIRST_LEVEL:]
        with torch.no_grad():  # one depth map for the whole batch, so that the norms meet realistic values
            shared = self.backbone(channels_last(depth[:1].expand(-1, 3, -1, -1)))[FIRST_LEVEL:]
        *levels, x = (
            reduce(channels_last(torch.cat([own, other.expand_as(own)], dim=1)))
            for reduce, own, other in zip(self.reductions, photo, shared, strict=True)
        )
        for index in reversed(range(len(levels))):
            no_projections = [torch.zeros_like(levels[index])] * (FIRST_LEVEL + index)
            x = self.decoder[index](x, levels[index], no_projections, own_first=False)
        return [LOGIT_GAIN * resize_like(self.head(x), rgb)]


class CoarseFGA(SaliencyModel):
    def __init__(self, model):
        super().__init__(model.input_size)
        self.origin = Origin("coarse_fga", model.origin.options)
        self.normalise, self.backbone = model.normalise, model.backbone
        self.reduce_photo, self.top_down = model.reduce_photo[FIRST_LEVEL:], model.top_down[FIRST_LEVEL:]
        self.head = nn.Conv2d(fga.WIDTH, 1, 1)

    def outputs(self, rgb, depth, side_outputs):
        *_, conv3, conv4, _, fc7 = self.backbone(channels_last(self.normalise(rgb)))
        coarser = []
        for index, level in reversed(list(enumerate([conv3, conv4, fc7]))):
            photo = self.reduce_photo[index](level)
            coarser = [self.top_down[index](photo, torch.zeros_like(photo), *coarser)]
        return [LOGIT_GAIN * resize_like(self.head(coarser[0]), rgb)]
