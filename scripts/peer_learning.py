#!/usr/bin/env python3
"""Train on bytes in PyTorch, and print the steps' seconds and the validation loss in rows of 64, as JSON.

    peer_learning.py TRAINING VALIDATION STEPS                  nanoGPT's recipe for CPUs, with AdamW
    peer_learning.py TRAINING VALIDATION STEPS --like RUN HF    that run's recipe with Muon, from HF's weights
"""

import argparse
import json
import math
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import peer  # first, as it sets the allocator
import torch
from torch import Tensor, nn

SEQ = 64


def groups(weights: list[nn.Parameter]) -> list[dict]:
    vectors = {"params": [w for w in weights if w.dim() < 2], "weight_decay": 0}
    return [{"params": [w for w in weights if w.dim() == 2]}, vectors]


class NanoGPT:
    batch = 12

    def __init__(self, steps: int) -> None:
        self.steps, self.model = steps, peer.GPT2(4, 4, 128, 256, SEQ)
        self.loss: Callable[[Tensor, Tensor], Tensor] = self.model
        weights = groups(list(self.model.parameters()))
        self.optimizers = [torch.optim.AdamW(weights, betas=(0.9, 0.99), weight_decay=0.1, fused=True)]

    def rate(self, step: int) -> float:
        fall = math.cos(math.pi * max(step - 100, 0) / (self.steps - 100))
        return min((step + 1) / 100 * 1e-3, 1e-4 + 9e-4 * (1 + fall) / 2)


class Muon:
    def __init__(self, run: Path, weights: Path) -> None:
        from transformers import AutoModelForCausalLM

        manifest = json.loads(max(run.glob("save-*/manifest.json")).read_text())
        self.settings = s = manifest["save"]["settings"]
        self.batch = s["batch"]
        self.model = AutoModelForCausalLM.from_pretrained(weights, use_cache=False).train()
        hidden = {w: None for w in self.model.model.layers.parameters() if w.dim() == 2}
        rest = groups([w for w in self.model.parameters() if w not in hidden])
        self.optimizers = [
            torch.optim.Muon(list(hidden), weight_decay=s["weight_decay"], momentum=s["momentum"],
                             adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(rest, betas=(s["beta1"], s["beta2"]), weight_decay=s["weight_decay"], fused=True),
        ]
        if not torch.cpu._is_avx512_bf16_supported():  # Its iteration is then many times faster in float32.
            mock.patch.object(Tensor, "bfloat16", Tensor.clone).start()

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        return nn.functional.cross_entropy(self.model(x).logits.flatten(0, 1), y.flatten())

    def rate(self, step: int) -> float:
        s = self.settings
        left = 1 - (step - s["warmup"]) / (s["decay_steps"] - s["warmup"])
        return s["lr"] * min((step + 1) / s["warmup"], s["lr_floor"] + (1 - s["lr_floor"]) * left)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("texts", type=Path, nargs=2)
    parser.add_argument("steps", type=int)
    parser.add_argument("--like", type=Path, nargs=2)
    args = parser.parse_args()
    torch.manual_seed(1)
    training, validation = (torch.tensor(list(path.read_bytes())).unfold(0, SEQ + 1, SEQ) for path in args.texts)
    recipe = Muon(*args.like) if args.like else NanoGPT(args.steps)
    epochs = math.ceil(args.steps * recipe.batch / len(training))
    order = torch.cat([torch.randperm(len(training)) for _ in range(epochs)]).split(recipe.batch)

    began = time.perf_counter()
    for step in range(args.steps):
        rows = training[order[step]]
        recipe.model.zero_grad()
        recipe.loss(rows[:, :-1], rows[:, 1:]).backward()
        nn.utils.clip_grad_norm_(recipe.model.parameters(), 1)
        for optimizer in recipe.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = recipe.rate(step)
            optimizer.step()
    seconds = time.perf_counter() - began

    with torch.no_grad():
        total = sum(len(rows) * recipe.loss(rows[:, :-1], rows[:, 1:]).item() for rows in validation.split(64))
    print(json.dumps({"seconds": seconds, "loss": total / len(validation)}))


if __name__ == "__main__":
    main()
