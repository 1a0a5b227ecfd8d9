"""Write what transformers computes on small random models of each family, and their configs, beside this script.

The weights are float32. All else is computed from them in float64, as far as transformers allows, and then rounded.
"""

import json
from collections.abc import Iterable
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM

BASE = dict(num_hidden_layers=1, num_attention_heads=6, num_key_value_heads=2, hidden_size=12, head_dim=4,
            intermediate_size=7, vocab_size=11, max_position_embeddings=12)
LLAMA3 = dict(rope_type="llama3", factor=5.0, low_freq_factor=1.0, high_freq_factor=3.0,
              original_max_position_embeddings=32)

# Each case is the keys of a config.json beside BASE, and the batch's shape. A key that is ... is left out.
CASES: dict[str, tuple[dict, tuple[int, int]]] = {
    "llama": (dict(model_type="llama", num_hidden_layers=2, hidden_size=24, head_dim=...), (3, 7)),
    "qwen2": (dict(model_type="qwen2", rope_theta=1e6, mlp_bias=True, attention_bias=True, use_sliding_window=True),
              (2, 5)),
    "qwen3": (dict(model_type="qwen3", num_hidden_layers=2, head_dim=6, tie_word_embeddings=True), (2, 5)),
    "qwen3_bias": (dict(model_type="qwen3", attention_bias=True, mlp_bias=True), (2, 5)),
    "biases": (dict(model_type="llama", attention_bias=True, mlp_bias=True, hidden_act="swish"), (2, 5)),
    "one_token": (dict(model_type="llama", num_key_value_heads=...), (1, 1)),
    "one_group": (dict(model_type="llama", num_key_value_heads=1, rms_norm_eps=0.05, pretraining_tp=2), (2, 5)),
    "long": (dict(model_type="llama", vocab_size=3, max_position_embeddings=301), (1, 301)),
    "linear_4": (dict(model_type="llama", rope_theta=30, rope_scaling=dict(type="linear", factor=2.5)), (2, 9)),
    "llama3_4": (dict(model_type="llama", head_dim=10, max_position_embeddings=160, rope_theta=100.0,
                      rope_scaling=LLAMA3), (1, 40)),
    "llama3_5": (dict(model_type="llama", head_dim=10, max_position_embeddings=160, rope_theta=7.0,
                      rope_parameters=LLAMA3 | dict(rope_theta=200.0)), (1, 40)),
}


def ours(prefix: str, named: Iterable[tuple[str, Tensor]]) -> dict[str, Tensor]:
    return {prefix + name.removeprefix("model."): p.detach().clone() for name, p in named}


def main() -> None:
    torch.manual_seed(0)
    results: dict[str, Tensor] = {}
    configs = {}
    for case, (changes, shape) in CASES.items():
        configs[case] = json.dumps({key: value for key, value in (BASE | changes).items() if value is not ...})
        config = AutoConfig.for_model(**json.loads(configs[case]))
        model = AutoModelForCausalLM.from_config(config)
        for p in model.parameters():  # Large enough for every switch to show.
            p.data += 0.25 * torch.randn(p.shape)
        model.double()
        ids, targets = torch.randint(config.vocab_size, (2, *shape))
        targets[0, 1:3] = -100
        logits = model(ids).logits
        loss = F.cross_entropy(logits.flatten(0, 1), targets.flatten())
        loss.backward()
        results |= {f"{case}/ids": ids, f"{case}/targets": targets, f"{case}/logits": logits, f"{case}/loss": loss}
        results |= ours(f"{case}/weight/", model.named_parameters())
        results |= ours(f"{case}/grad/", ((name, p.grad) for name, p in model.named_parameters()))
    rounded = {name: v.detach().to(torch.float32 if v.is_floating_point() else torch.int32).contiguous()
               for name, v in results.items()}
    here = Path(__file__).parent
    save_file(rounded, here / "transformers.safetensors")
    (here / "configs.json").write_text("{\n" + ",\n".join(f'"{k}": {v}' for k, v in configs.items()) + "\n}\n")


if __name__ == "__main__":
    main()
