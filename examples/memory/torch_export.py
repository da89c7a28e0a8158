"""Plans the activations of an exported torchvision model."""

import torch
import torchvision

from plansmith.export import from_exported

model = torchvision.models.squeezenet1_1().eval()
plan = from_exported(torch.export.export(model, (torch.randn(1, 3, 224, 224),))).plan()
print(plan, plan.savings)
