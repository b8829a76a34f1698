"""Fine-tune under Lightning: python examples/finetune_lightning.py TRAIN VALIDATION OUTPUT [MODEL]"""

import sys

import lightning
import torch
from torch.utils.data import DataLoader

import rgbd_sod


class Saliency(lightning.LightningModule):
    def __init__(self, model):
        super().__init__()
        self.model = model.train()  # Lightning keeps whatever mode each module is in
        for module in self.model.modules():
            if isinstance(module, torch.nn.modules.batchnorm._BatchNorm):
                module.eval()  # small batches would spoil the norms' statistics, in the decoder too
        self.metrics = rgbd_sod.SaliencyMetrics(weighted_f=False)

    def training_step(self, batch):
        rgb, depth, mask = batch
        return rgbd_sod.bce_iou_loss(self.model(rgb, depth, side_outputs=True), mask)

    def validation_step(self, batch):
        rgb, depth, mask = batch
        self.metrics.update(self.model(rgb, depth).sigmoid(), mask)

    def on_validation_epoch_end(self):
        self.log("s_measure", self.metrics.compute().s_measure, prog_bar=True, sync_dist=True)
        self.metrics.reset()

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=2e-6)


if __name__ == "__main__":
    training, validation, output, name = [*sys.argv[1:], "rd3d_r50"][:4]
    model = rgbd_sod.create_model(name)
    trainer = lightning.Trainer(max_epochs=3, logger=False, enable_checkpointing=False)
    trainer.fit(
        Saliency(model),
        DataLoader(rgbd_sod.SaliencyDataset(training, model.input_size, augment=True), batch_size=4, shuffle=True),
        DataLoader(rgbd_sod.SaliencyDataset(validation, model.input_size), batch_size=4),
    )
    if trainer.is_global_zero:
        rgbd_sod.save_model(model, output)
