#!/usr/bin/env python3
"""Hold a pretrained model's logits, loss and every gradient to transformers' in float64, at verify's tolerances.

    check_llama.py GRADIENTS MODEL TEXT

GRADIENTS is scripts/gradients, built. The batch is 4×64 tokens from the start of the file TEXT.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer


def main() -> None:
    program, name, text = sys.argv[1:]
    ids = torch.tensor(AutoTokenizer.from_pretrained(name).encode(Path(text).read_text()[:3000])[: 4 * 65]).view(4, 65)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([program, name, json.dumps(ids.tolist()), f"{folder}/ours"], check=True)
        ours = load_file(f"{folder}/ours")

    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float64).eval()
    logits = model(ids[:, :-1]).logits
    loss = F.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten())
    loss.backward()
    errors = {}
    for key, p in model.named_parameters():
        got = ours.pop("model." + key.removeprefix(model.base_model_prefix + "."))
        want = p.grad.T if ".c_" in key and p.dim() == 2 else p.grad  # GPT-2 stores its matrices transposed
        errors[key] = float((got - want).norm() / want.norm())
    logit_error = float((ours.pop("logits") - logits.detach()).abs().max())
    loss_error = abs(ours.pop("loss").item() - loss.item())
    worst = max(errors, key=errors.__getitem__)
    print(f"{name}: logits within {logit_error:.1e}, loss within {loss_error:.1e}, "
          f"{len(errors)} gradients within {errors[worst]:.1e} ({worst})")
    if ours or not (logit_error < 0.01 and loss_error < 0.01 and all(error <= 0.001 for error in errors.values())):
        raise SystemExit(f"that is too far from transformers, or it lacks {list(ours)}")


if __name__ == "__main__":
    main()
