"""Write the course of torch.optim.Muon, with AdamW for the rest. muon_test.go has the same model."""

from pathlib import Path
from unittest import mock

import torch
from safetensors.torch import save_file
from torch import Tensor

STEPS, RATE, DECAY, MAX_NORM = 4, 0.02, 0.1, 30.0
SHAPES = {"tokens.weight": (3, 8), "blocks.0.weight": (12, 8), "blocks.0.bias": (12,), "blocks.1.weight": (8, 12),
          "blocks.1.bias": (8,),
          "head.weight": (3, 8), "head.bias": (3,)}
HIDDEN = ["blocks.0.weight", "blocks.1.weight"]


def train(start: dict[str, Tensor], gradients: dict[str, Tensor]) -> dict[str, Tensor]:
    weights = {name: value.double() for name, value in start.items()}
    optimizers = [
        torch.optim.Muon([weights[name] for name in HIDDEN], RATE, weight_decay=DECAY, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([w for name, w in weights.items() if name not in HIDDEN], RATE, weight_decay=DECAY),
    ]
    for step in range(STEPS):
        for name, w in weights.items():
            w.grad = gradients[name][step].double()
        torch.nn.utils.clip_grad_norm_(weights.values(), MAX_NORM)
        for optimizer in optimizers:
            optimizer.step()
    return weights


def main() -> None:
    torch.manual_seed(0)
    start = {name: 0.1 * torch.randn(shape) for name, shape in SHAPES.items()}
    # Later gradients are larger, so that only they are clipped.
    gradients = {name: torch.stack([(step + 1) * torch.randn(shape) for step in range(STEPS)])
                 for name, shape in SHAPES.items()}
    parts = {"start": start, "gradients": gradients, "rounded": train(start, gradients)}
    with mock.patch.object(Tensor, "bfloat16", Tensor.clone):
        parts["exact"] = train(start, gradients)
    save_file({f"{part}/{name}": t for part, tensors in parts.items() for name, t in tensors.items()},
              Path(__file__).parent / "muon.safetensors")


if __name__ == "__main__":
    main()
