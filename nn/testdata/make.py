"""Write PyTorch's layers as a state_dict, and their outputs and gradients, beside this script."""

from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

WIDTH, HEADS, ROWS, LENGTH, KEYS = 9, 3, 2, 5, 7


def main() -> None:
    torch.manual_seed(0)
    layers = nn.ModuleDict({
        "linear": nn.Linear(WIDTH, 4),
        "linear_no_bias": nn.Linear(WIDTH, 1, bias=False),
        "embedding": nn.Embedding(6, WIDTH),
        "layer_norm": nn.LayerNorm(WIDTH),
        "layer_norm_no_bias": nn.LayerNorm(WIDTH, eps=0.1, bias=False),
        "rms_norm": nn.RMSNorm(WIDTH, eps=1e-5),
        "sequential": nn.Sequential(nn.Linear(WIDTH, 11), nn.Tanh(), nn.Dropout(0), nn.Sequential(nn.Linear(11, 2))),
        "attention": nn.MultiheadAttention(WIDTH, HEADS, batch_first=True),
        "attention_no_bias": nn.MultiheadAttention(WIDTH, HEADS, batch_first=True, bias=False),
    })
    for p in layers.parameters():
        nn.init.normal_(p, std=0.4)
    here = Path(__file__).parent
    save_file(layers.state_dict(), here / "layers.safetensors")

    x, memory = torch.randn(ROWS, LENGTH, WIDTH, requires_grad=True), torch.randn(ROWS, KEYS, WIDTH, requires_grad=True)
    ids = torch.randint(6, (ROWS, LENGTH))
    future = torch.ones(LENGTH, LENGTH, dtype=torch.bool).triu(1)
    padding = torch.zeros(ROWS, KEYS)
    padding[0, 4:] = -torch.inf
    cases: dict[str, tuple[str, Callable[[nn.Module], Tensor]]] = {
        "embedding": ("embedding", lambda m: m(ids)),
        "self": ("attention", lambda m: m(x, x, x)[0]),
        "causal": ("attention", lambda m: m(x, x, x, attn_mask=future)[0]),
        "cross": ("attention", lambda m: m(x, memory, memory)[0]),
        "cross_padded": ("attention", lambda m: m(x, memory, memory, key_padding_mask=padding)[0]),
        "self_no_bias": ("attention_no_bias", lambda m: m(x, x, x)[0]),
        "cross_no_bias": ("attention_no_bias", lambda m: m(x, memory, memory)[0]),
    }
    for name in ("linear", "linear_no_bias", "layer_norm", "layer_norm_no_bias", "rms_norm", "sequential"):
        cases[name] = (name, lambda m: m(x))

    results = {"x": x, "memory": memory, "ids": ids, "padding": padding}
    for case, (name, run) in cases.items():
        out = run(layers[name])
        weights = torch.randn(out.shape)
        results |= {f"{case}/out": out, f"{case}/out_grad": weights}
        leaves = {"x": x, "memory": memory} | dict(layers[name].named_parameters("layer"))
        grads = torch.autograd.grad(out, list(leaves.values()), weights, allow_unused=True)
        results |= {f"{case}/grad/{leaf}": grad for leaf, grad in zip(leaves, grads, strict=True) if grad is not None}
    save_file({k: v.detach().contiguous().clone() for k, v in results.items()}, here / "results.safetensors")


if __name__ == "__main__":
    main()
