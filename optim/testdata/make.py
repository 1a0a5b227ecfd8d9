"""Write the course of PyTorch's optimizers over 20 steps beside this script. optim_test.go has the same cases."""

import copy
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.optim import SGD, AdamW, Optimizer

STEPS = 20


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hidden, self.out, self.rare = nn.Linear(5, 7), nn.Linear(7, 3), nn.Linear(5, 3)

    def forward(self, x: Tensor, step: int) -> Tensor:
        y = self.out(self.hidden(x).tanh())
        return y + self.rare(x) if step % 3 == 2 else y


def groups(m: Model, rate: float) -> list[dict]:
    return [
        {"params": [m.hidden.bias, m.out.bias, m.rare.bias], "weight_decay": 0},
        {"params": [m.out.weight], "lr": rate / 4, "weight_decay": 0.3},
        {"params": [m.hidden.weight, m.rare.weight]},
    ]


# Each case is an optimizer and the largest gradient norm.
CASES: dict[str, tuple[Callable[[Model], Optimizer], float]] = {
    "adamw": (lambda m: AdamW(m.parameters(), 1e-2, weight_decay=0), torch.inf),
    "adamw_options": (lambda m: AdamW(m.parameters(), 1e-2, (0.8, 0.95), 1e-3, weight_decay=0.1), torch.inf),
    "adamw_clipped": (lambda m: AdamW(m.parameters(), 1e-2, weight_decay=0.1), 1.0),
    "adamw_groups": (lambda m: AdamW(groups(m, 1e-2), 1e-2, weight_decay=0.1), 1.0),
    "sgd": (lambda m: SGD(m.parameters(), 0.1), torch.inf),
    "sgd_momentum": (lambda m: SGD(m.parameters(), 0.1, momentum=0.9, weight_decay=0.1), torch.inf),
    "sgd_nesterov": (lambda m: SGD(m.parameters(), 0.1, momentum=0.8, weight_decay=0.1, nesterov=True), 1.0),
    "sgd_groups": (lambda m: SGD(groups(m, 0.1), 0.1, momentum=0.9, weight_decay=0.1), 1.0),
}


def main() -> None:
    torch.manual_seed(0)
    start, x, y = Model(), torch.randn(STEPS, 4, 5), torch.randn(STEPS, 4, 3)
    results = {"x": x, "y": y} | {f"start/{name}": p for name, p in start.state_dict().items()}
    for case, (make, max_norm) in CASES.items():
        model = copy.deepcopy(start).double()
        optimizer, losses, norms = make(model), [], []
        for step in range(STEPS):
            optimizer.zero_grad()
            loss = F.mse_loss(model(x[step].double(), step), y[step].double())
            loss.backward()
            losses.append(loss.detach())
            norms.append(nn.utils.clip_grad_norm_(model.parameters(), max_norm))
            optimizer.step()
        assert max_norm == torch.inf or min(norms) < max_norm < max(norms), "clipping must act in some steps only"
        results |= {f"{case}/losses": torch.stack(losses), f"{case}/norms": torch.stack(norms)}
        results |= {f"{case}/end/{name}": p for name, p in model.state_dict().items()}
    save_file(results, Path(__file__).parent / "steps.safetensors")


if __name__ == "__main__":
    main()
