"""The model of model.go in PyTorch.

    reference.py fixture                                   writes testdata/llama.safetensors for the Go test
    reference.py time --steps N --warmup K [--compile]     prints {"step_ms": ...}, like `go run . -steps N -json`
"""

import argparse
import json
import os
import statistics
import sys
import time
from pathlib import Path

# Without these, glibc hands every large tensor back to the kernel and PyTorch pays for it in page faults.
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40), "THP_MEM_ALLOC_ENABLE": "1"}
if not ALLOCATOR.items() <= os.environ.items():
    os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | ALLOCATOR)

import torch  # noqa: E402
import torch.nn.functional as F  # noqa: E402
from torch import Tensor, nn  # noqa: E402


class Block(nn.Module):
    def __init__(self, heads: int, width: int, mlp_width: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm, self.mlp_norm = nn.RMSNorm(width, 1e-5), nn.RMSNorm(width, 1e-5)
        self.query, self.key, self.value, self.mix = (nn.Linear(width, width, bias=False) for _ in range(4))
        self.gate, self.up = (nn.Linear(width, mlp_width, bias=False) for _ in range(2))
        self.down = nn.Linear(mlp_width, width, bias=False)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        def rotate(x: Tensor) -> Tensor:
            first, second = x.chunk(2, -1)
            return x * cos + torch.cat((second, first), -1) * sin

        normal = self.attention_norm(x)
        q, k, v = (layer(normal).unflatten(-1, (self.heads, -1)) for layer in (self.query, self.key, self.value))
        q, k, v = (part.transpose(1, 2) for part in (rotate(q), rotate(k), v))
        x = x + self.mix(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        normal = self.mlp_norm(x)
        return x + self.down(F.silu(self.gate(normal)) * self.up(normal))


class Llama(nn.Module):
    def __init__(self, layers: int, heads: int, width: int, mlp_width: int, vocab: int, context: int) -> None:
        super().__init__()
        self.tokens, self.head = nn.Embedding(vocab, width), nn.Linear(width, vocab, bias=False)
        self.blocks = nn.ModuleList(Block(heads, width, mlp_width) for _ in range(layers))
        self.norm = nn.RMSNorm(width, 1e-5)
        half = width // heads // 2
        angles = torch.arange(context)[:, None, None] * 10000 ** (-torch.arange(half) / half)
        self.cos, self.sin = angles.cos().repeat(1, 1, 2), torch.cat((-angles.sin(), angles.sin()), -1)
        for p in self.parameters():
            if p.dim() == 2:
                nn.init.normal_(p, std=0.02)

    def forward(self, ids: Tensor) -> Tensor:
        x, length = self.tokens(ids), ids.shape[1]
        for block in self.blocks:
            x = block(x, self.cos[:length], self.sin[:length])
        return self.head(self.norm(x))

    def loss(self, ids: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(self(ids).flatten(0, 1), targets.flatten())


def check_against_transformers(model: Llama, ids: Tensor) -> None:
    """Show that the model is Llama, and not only the same in both languages."""
    from transformers import LlamaConfig, LlamaForCausalLM

    names = {
        "tokens": "model.embed_tokens", "blocks": "model.layers", "norm": "model.norm", "head": "lm_head",
        "attention_norm": "input_layernorm", "mlp_norm": "post_attention_layernorm",
        "query": "self_attn.q_proj", "key": "self_attn.k_proj", "value": "self_attn.v_proj", "mix": "self_attn.o_proj",
        "gate": "mlp.gate_proj", "up": "mlp.up_proj", "down": "mlp.down_proj",
    }
    theirs = LlamaForCausalLM(LlamaConfig(num_hidden_layers=2, num_attention_heads=3, hidden_size=18,
                                          intermediate_size=21, vocab_size=19, rms_norm_eps=1e-5))
    theirs.load_state_dict({".".join(names.get(part, part) for part in name.split(".")): p
                            for name, p in model.state_dict().items()})
    torch.testing.assert_close(model(ids), theirs(ids).logits)


def write_fixture() -> None:
    from safetensors.torch import save_file

    model = Llama(layers=2, heads=3, width=18, mlp_width=21, vocab=19, context=9)
    for p in model.parameters():
        p.data += 0.2 * torch.randn(p.shape)
    ids, targets = torch.randint(19, (2, 2, 7))
    check_against_transformers(model, ids)
    loss = model.loss(ids, targets)
    loss.backward()
    results = {"ids": ids, "targets": targets, "logits": model(ids), "loss": loss}
    for name, p in model.named_parameters():
        results |= {f"weight/{name}": p, f"grad/{name}": p.grad}
    save_file({k: v.detach().clone() for k, v in results.items()}, Path(__file__).parent / "testdata/llama.safetensors")


def time_steps(steps: int, warmup: int, compiled: bool) -> None:
    model = Llama(layers=4, heads=4, width=128, mlp_width=352, vocab=256, context=64)
    loss = torch.compile(model.loss) if compiled else model.loss
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, fused=True)
    times = []
    for _ in range(warmup + steps):
        start = time.perf_counter()
        optimizer.zero_grad()
        loss(*torch.randint(256, (2, 12, 64))).backward()
        optimizer.step()
        times.append(time.perf_counter() - start)
    print(json.dumps({"step_ms": round(1000 * statistics.median(times[warmup:]), 2)}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mode", choices=("fixture", "time"))
    for name, default in dict(steps=30, warmup=5, threads=os.cpu_count()).items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--compile", action="store_true")
    args = parser.parse_args()
    if args.steps < 1 or args.warmup < 0:
        parser.error("--steps must be 1 or more, and --warmup 0 or more")
    torch.set_num_threads(args.threads)
    torch.manual_seed(0)
    if args.mode == "fixture":
        write_fixture()
    else:
        time_steps(args.steps, args.warmup, args.compile)


if __name__ == "__main__":
    main()
