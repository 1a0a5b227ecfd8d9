"""Writes processors.safetensors: the probabilities that transformers' generate draws from, under many settings.

    $(scripts/reference-python) internal/text/sampling/testdata/make.py
"""

import itertools
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import GPT2Config, GPT2LMHeadModel

torch.manual_seed(0)
config = GPT2Config(n_layer=1, n_head=1, n_embd=16, vocab_size=40, initializer_range=0.5,
                    bos_token_id=0, eos_token_id=0)
model = GPT2LMHeadModel(config).eval()
ids = torch.randint(40, (1, 24))
# The repetition penalty, temperature, top-k, top-p and min-p.
settings = list(itertools.product([1.0, 1.7, 0.6], [0.7, 2.0], [0, 9], [1.0, 0.8], [0.0, 0.15, 1.0]))
outputs = [
    model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=1, do_sample=True, pad_token_id=0,
                   repetition_penalty=penalty, temperature=temperature, top_k=k, top_p=p, min_p=min_p,
                   return_dict_in_generate=True, output_scores=True, output_logits=True)
    for penalty, temperature, k, p, min_p in settings
]
save_file({
    "ids": ids[0],
    "logits": outputs[0].logits[0][0],
    "settings": torch.tensor(settings, dtype=torch.float64),
    "probabilities": torch.cat([output.scores[0].double().softmax(-1).float() for output in outputs]),
}, Path(__file__).with_name("processors.safetensors"))
