"""Writes vision.safetensors: a small convolutional model's state_dict before and after PyTorch has trained it.

Run it with the Python that scripts/reference-python names.
"""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(2, 4, (3, 2), stride=2, padding=1, groups=2),
    nn.BatchNorm2d(4),
    nn.Flatten(2),
    nn.Conv1d(4, 3, 2, dilation=2),
    nn.BatchNorm1d(3, momentum=0.3, affine=False),
    nn.Tanh(),
    nn.BatchNorm1d(3, track_running_stats=False),
    nn.Flatten(),
    nn.BatchNorm1d(21, eps=0.01),
)
tensors = {f"before/{name}": x.clone() for name, x in model.state_dict().items()}
tensors["images"], tensors["targets"] = 1 + 2 * torch.randn(4, 5, 2, 5, 4), torch.randn(5, 21)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, weight_decay=0.1)
for step, images in enumerate(tensors["images"]):
    if step == 3:
        model[1].eval()
    optimizer.zero_grad()
    nn.functional.mse_loss(model(images), tensors["targets"]).backward()
    optimizer.step()
tensors |= {f"after/{name}": x for name, x in model.state_dict().items()}
tensors["predicted"] = model.eval()(tensors["images"][0]).detach()
save_file(tensors, Path(__file__).parent / "vision.safetensors")
