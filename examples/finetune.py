"""Fine-tune in a plain PyTorch loop: python examples/finetune.py DATA OUTPUT [MODEL]"""

import sys

import torch

import rgbd_sod

data, output, name = [*sys.argv[1:], "rd3d_r50"][:3]
device = "cuda" if torch.cuda.is_available() else "cpu"
model = rgbd_sod.create_model(name).to(device).train()
for module in model.modules():
    if isinstance(module, torch.nn.modules.batchnorm._BatchNorm):
        module.eval()  # small batches would spoil the norms' statistics, in the decoder too
dataset = rgbd_sod.SaliencyDataset(data, size=model.input_size, augment=True)
loader = torch.utils.data.DataLoader(dataset, batch_size=4, shuffle=True)
optimizer = torch.optim.AdamW(model.parameters(), lr=2e-6)

for epoch in range(3):
    for rgb, depth, mask in loader:
        outputs = model(rgb.to(device), depth.to(device), side_outputs=True)
        loss = rgbd_sod.bce_iou_loss(outputs, mask.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch + 1}: loss {loss.item():.3f}")

rgbd_sod.save_model(model, output)
