"""Write what transformers' GPT-2 computes on small random models beside this script. gpt2_test.go has the same cases.

The weights are float32. All else is computed from them in float64, and then rounded.
"""

from collections.abc import Iterable
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor
from transformers import GPT2Config, GPT2LMHeadModel

STEPS = 20
BASE = dict(n_layer=2, n_head=2, n_embd=10, vocab_size=23, n_positions=9, bos_token_id=0, eos_token_id=0,
            embd_pdrop=0, attn_pdrop=0, resid_pdrop=0)

# Each case is the changes to BASE, and the batch's shape.
CASES: dict[str, tuple[dict, tuple[int, int]]] = {
    "plain": (dict(n_layer=3, n_head=3, n_embd=15, vocab_size=37, n_positions=11), (3, 7)),
    "one_token": (dict(n_layer=1), (1, 1)),
    "long": (dict(n_layer=1, n_embd=6, vocab_size=5, n_positions=301), (1, 301)),
    "mlp_width": (dict(n_inner=13), (2, 5)),
    "epsilon": (dict(layer_norm_epsilon=0.05), (2, 5)),
    "exact_gelu": (dict(activation_function="gelu"), (2, 5)),
    "unscaled_attention": (dict(scale_attn_weights=False), (2, 5)),
    "scale_by_layer": (dict(scale_attn_by_inverse_layer_idx=True), (2, 5)),
    "untied_head": (dict(tie_word_embeddings=False), (2, 5)),
}


def ours(prefix: str, named: Iterable[tuple[str, Tensor]]) -> dict[str, Tensor]:
    """Drop the leading "transformer.", and turn the blocks' matrices to [out, in]."""
    return {prefix + name.removeprefix("transformer."): (p.T if ".h." in name and p.dim() == 2 else p).detach().clone()
            for name, p in named}


def score(model: GPT2LMHeadModel, ids: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    logits = model(ids).logits
    return logits, F.cross_entropy(logits.flatten(0, 1), targets.flatten())


def train(model: GPT2LMHeadModel, shape: tuple[int, int]) -> dict[str, Tensor]:
    ids, targets = torch.randint(model.config.vocab_size, (2, STEPS, *shape))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2, (0.9, 0.95), weight_decay=0.1)
    losses, norms = [], []
    for step in range(STEPS):
        optimizer.zero_grad()
        loss = score(model, ids[step], targets[step])[1]
        loss.backward()
        losses.append(loss)
        norms.append(torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0))
        optimizer.step()
    assert min(norms) < 1 < max(norms), "clipping must act in some steps only"
    course = {"ids": ids, "targets": targets, "losses": torch.stack(losses), "norms": torch.stack(norms)}
    return {f"train/{name}": value for name, value in course.items()} | ours("train/end/", model.named_parameters())


def main() -> None:
    torch.manual_seed(0)
    results: dict[str, Tensor] = {}
    for case, (changes, shape) in CASES.items():
        model = GPT2LMHeadModel(GPT2Config(**BASE | changes))
        for p in model.parameters():  # Large enough for every switch to show.
            p.data += 0.25 * torch.randn(p.shape)
        model.double()
        ids, targets = torch.randint(model.config.vocab_size, (2, *shape))
        targets[0, 1:3] = -100
        logits, loss = score(model, ids, targets)
        loss.backward()
        results |= {f"{case}/ids": ids, f"{case}/targets": targets, f"{case}/logits": logits, f"{case}/loss": loss}
        results |= ours(f"{case}/weight/", model.named_parameters())
        results |= ours(f"{case}/grad/", ((name, p.grad) for name, p in model.named_parameters()))
        if case == "plain":
            results |= train(model, shape)
    rounded = {name: v.detach().to(torch.float32 if v.is_floating_point() else torch.int32).contiguous()
               for name, v in results.items()}
    save_file(rounded, Path(__file__).parent / "transformers.safetensors")


if __name__ == "__main__":
    main()
