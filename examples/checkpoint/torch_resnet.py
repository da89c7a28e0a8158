"""Trains a ResNet-18 within 70 MB of activations."""

import torch
import torchvision

import plansmith.torch

model = torchvision.models.resnet18(num_classes=10)
images, labels = torch.randn(32, 3, 64, 64), torch.randint(10, (32,))


def loss(logits: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.cross_entropy(logits, labels)


plan = plansmith.torch.fit(model, images, "70MB", loss=loss)
regions = [(region.first, region.last) for region in plan.solution.regions]
print(f"peak {plan.peak_memory_bytes / 1e6:.1f} MB, rerunning stages {regions}")
print(f"each stage is kept by option {plan.solution.options}")

optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(2):
    optimizer.zero_grad()
    value = loss(model(images))
    value.backward()
    optimizer.step()
    print(f"loss {value.item():.3f}")
