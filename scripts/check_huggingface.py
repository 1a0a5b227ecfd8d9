#!/usr/bin/env python3
"""Check with transformers the folders and the cache that .ci/checks/huggingface.sh has put in the working folder.

    check_huggingface.py BIN
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig

GPT2, DISTILGPT2 = "openai-community/gpt2", "distilbert/distilgpt2"
SMOL = "HuggingFaceTB/SmolLM2-135M"
TEXT = "Once upon a time, naïve 猫 saw 🙂  twice.\n\nThe end"
FIXTURES = Path(__file__).parent.parent / "internal/store/modelfile/testdata"


def command(name: str, *args: str) -> Any:
    """Run one of our commands on our own download cache, and return its last line."""
    env = os.environ | {"HF_HUB_CACHE": "cache"}
    output = subprocess.check_output([Path(sys.argv[1], name), "-json", *args], env=env)
    return json.loads(output.splitlines()[-1])


def load(name: str, **options: Any) -> Any:
    model, report = AutoModelForCausalLM.from_pretrained(name, output_loading_info=True, **options)
    assert not any(report.values()), (name, report)
    return model.eval()


def check_gpt2() -> None:
    ids = AutoTokenizer.from_pretrained(GPT2).encode(TEXT + "<|endoftext|>")
    assert AutoTokenizer.from_pretrained("gpt2").encode(TEXT + "<|endoftext|>") == ids
    original, batch = load(GPT2), torch.tensor([ids])
    torch.testing.assert_close(load("gpt2")(batch).logits, original(batch).logits)
    rounded = load("gpt2-bf16").state_dict()
    assert all(torch.equal(rounded[name], weight.bfloat16()) for name, weight in original.state_dict().items())


def check_unusual_settings() -> None:
    want = torch.tensor(json.loads((FIXTURES / "logits.json").read_text())["unusual"])
    torch.testing.assert_close(load("unusual")(torch.tensor([[3, 10, 0, 7]])).logits.flatten(), want)


def check_distilgpt2() -> None:
    model, prompt, count = load(DISTILGPT2, cache_dir="cache"), "The best way to learn a language is", 12
    ids = AutoTokenizer.from_pretrained(GPT2).encode(prompt)
    want = model.generate(torch.tensor([ids]), do_sample=False, max_new_tokens=count)[0, len(ids):].tolist()
    got = command("generate", "-ckpt", DISTILGPT2, "-prompt", prompt, "-n", str(count), "-temperature", "0")["ids"]
    assert got == want, (got, want)


def check_run(name: str, density: float) -> None:
    model, ids = load(name), AutoTokenizer.from_pretrained(name).encode(TEXT)
    assert ids == list(TEXT.encode())
    stored = (model.transformer.h[0].mlp.c_fc.weight != 0).float().mean().item()
    assert abs(stored - density) < 0.01, stored
    header = [20240520, 1, len(ids)] + [0] * 253
    Path("tokens.bin").write_bytes(np.array(header, "<i4").tobytes() + np.array(ids, "<u2").tobytes())
    want = model(torch.tensor([ids]), labels=torch.tensor([ids])).loss.item()
    got = command("evaluate", "-ckpt", f"{name}-run", "-data", "tokens.bin")["loss"]
    assert abs(got - want) < 1e-4, (name, got, want)


def check_carried(name: str, source: str, **options: Any) -> Any:
    """Check that an export has the tokenizer, template and generation settings of its source."""
    got, want = AutoTokenizer.from_pretrained(name), AutoTokenizer.from_pretrained(source, **options)
    text = TEXT + " 1234 " + "".join(want.all_special_tokens)
    assert got(text).input_ids == want(text).input_ids, name
    assert (got.chat_template, got.special_tokens_map) == (want.chat_template, want.special_tokens_map), name
    model = load(name)
    if Path(name, "generation_config.json").exists():
        settings = GenerationConfig.from_pretrained(source, **options)
        assert model.generation_config == settings, name
        for key in "bos_token_id", "eos_token_id", "pad_token_id":
            assert getattr(model.config, key) == getattr(settings, key), (name, key)
    return model, got


def check_continuation(run: str, model: Any, tokenizer: Any) -> None:
    prompt, count = "Once upon a time", 6
    ids = tokenizer(prompt).input_ids
    want = model.generate(torch.tensor([ids]), do_sample=False, max_new_tokens=count)[0, len(ids):].tolist()
    got = command("generate", "-ckpt", run, "-prompt", prompt, "-n", str(count), "-temperature", "0")["ids"]
    assert got == want, (run, got, want)


def check_tokenizers_travel() -> None:
    for name in "chat", "added":
        check_continuation(f"{name}-run/best", *check_carried(name, str(FIXTURES / name)))
    check_continuation("smol-run", *check_carried("smol", SMOL))
    _, tokenizer = check_carried("instruct", f"{SMOL}-Instruct", cache_dir="cache")
    assert tokenizer.chat_template
    assert all(Path(name, "generation_config.json").exists() for name in ("chat", "smol", "instruct"))
    assert not list(Path("cache").glob("*SmolLM2*/snapshots/*/*.safetensors"))


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    check_gpt2()
    check_unusual_settings()
    check_distilgpt2()
    check_run("dense", 1)
    check_run("sparse", 0.25)
    check_tokenizers_travel()
    print("transformers agrees")
