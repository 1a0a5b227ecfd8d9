"""Write small models with transformers, and the logits it computes for them. Run it in this folder.

plain.bin, unpadded.bin and bf16.bin are the model of plain/ in llm.c's versions 3, 1 and 5.
"""

import copy
import json
import sys
from pathlib import Path
from typing import Any

import torch
from transformers import GPT2Config, GPT2LMHeadModel

sys.path.append("../../../scripts")
import oracle  # noqa: E402

LAYERS, HEADS, WIDTH, VOCAB, CONTEXT = 2, 2, 6, 11, 5
IDS = torch.tensor([[3, 10, 0, 7]])
logits: dict[str, list[float]] = {}


def build(**settings: Any) -> GPT2LMHeadModel:
    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(n_layer=LAYERS, n_head=HEADS, n_embd=WIDTH, vocab_size=VOCAB,
                                       n_positions=CONTEXT, bos_token_id=VOCAB - 1, eos_token_id=VOCAB - 1, **settings))
    for p in model.parameters():  # large enough for every setting to show in the logits
        torch.nn.init.normal_(p, std=0.7)
    return model


def save(name: str, model: GPT2LMHeadModel, dtype: torch.dtype = torch.float32, bare: bool = False, **how: Any) -> None:
    model = copy.deepcopy(model)
    torch.nn.Module.to(model, dtype)
    (model.transformer if bare else model).save_pretrained(name, **how)
    Path(name, "generation_config.json").unlink(missing_ok=True)
    logits[name] = [round(x, 6) for x in model.float().eval()(IDS).logits.flatten().tolist()]


def save_llmc(name: str, model: GPT2LMHeadModel, version: int, rows: int, dtype: torch.dtype) -> None:
    head = oracle.header(oracle.MODEL_MAGIC, version, CONTEXT, VOCAB, LAYERS, HEADS, WIDTH, rows if version > 1 else 0)
    tensors = [t.to(dtype).contiguous().view(torch.uint8) for t in oracle.in_file_order(model, rows, lambda p: p)]
    oracle.write(Path(name), head, tensors)


plain = build()
save("plain", plain)
save("bare-f16", plain, torch.float16, bare=True)
save("sharded-bf16", plain, torch.bfloat16, max_shard_size=1500)
save("unusual", build(activation_function="gelu", n_inner=10, layer_norm_epsilon=0.01, scale_attn_weights=False,
                      scale_attn_by_inverse_layer_idx=True, tie_word_embeddings=False))
save_llmc("plain.bin", plain, 3, 128, torch.float32)
save_llmc("unpadded.bin", plain, 1, VOCAB, torch.float32)
save_llmc("bf16.bin", plain, 5, 128, torch.bfloat16)
Path("logits.json").write_text(json.dumps(logits) + "\n")
