#!/usr/bin/env python3
"""Fine-tune real models on conversations with LoRA, and hold the results to transformers, PEFT and llama.cpp.

    check_lora.py BIN

It works in the current folder.
"""

import json
import subprocess
import sys
import warnings
from pathlib import Path

import torch
import torch.nn.functional as F
from peft import AutoPeftModelForCausalLM
from transformers import AutoModelForCausalLM, PreTrainedModel, PreTrainedTokenizerFast

COLOURS = dict(snow="white", coal="black", grass="green", blood="red", butter="yellow", slate="grey", plum="purple")
CHATS = [[{"role": "user", "content": f"What colour is {thing}?"}, {"role": "assistant", "content": f"It is {colour}."}]
         for thing, colour in COLOURS.items()]
QUESTION = [{"role": "user", "content": "What colour is milk?"}]


def gradus(command: str, *arguments: str) -> list[dict]:
    output = subprocess.run([f"{sys.argv[1]}/{command}", *arguments, "-json"], check=True,
                            stdout=subprocess.PIPE).stdout
    return [json.loads(line) for line in output.splitlines()]


def prompt_ids(tokenizer: PreTrainedTokenizerFast, messages: list[dict]) -> list[int]:
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)


@torch.no_grad()
def score(model: PreTrainedModel, tokenizer: PreTrainedTokenizerFast) -> tuple[float, int]:
    """Return the mean loss of the answers with their end tokens, and how many tokens that is."""
    total, count = 0.0, 0
    for chat in CHATS:
        start, ids = len(prompt_ids(tokenizer, chat[:1])), tokenizer.apply_chat_template(chat, return_dict=False)
        row = torch.tensor(ids[: ids.index(tokenizer.eos_token_id, start) + 1])
        total += float(F.cross_entropy(model(row[None]).logits[0, start - 1 : -1], row[start:], reduction="sum"))
        count += len(row) - start
    return total / count, count


def check(name: str, run: str) -> None:
    before = gradus("evaluate", "-ckpt", name, "-data", "chats.jsonl")[0]["loss"]
    gradus("train", "-ckpt", name, "-data", "chats.jsonl", "-lora", "4", "-lora-alpha", "12", "-lr", "3e-3",
           "-steps", "10", "-batch", "1", "-seq", "128", "-val-every", "0", "-sample-every", "0", "-out", run)
    ours = gradus("evaluate", "-ckpt", run, "-data", "chats.jsonl")[0]
    gradus("ckpt", "convert", "-adapter", run, f"{run}-adapter")
    gradus("ckpt", "convert", run, f"{run}-merged")
    tokenizer = PreTrainedTokenizerFast.from_pretrained(f"{run}-merged")
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # PEFT only warns of an adapter that it has not applied.
        adapted = AutoPeftModelForCausalLM.from_pretrained(f"{run}-adapter", dtype=torch.float32).eval()
    merged = AutoModelForCausalLM.from_pretrained(f"{run}-merged").eval()
    for model in adapted, merged:
        loss, count = score(model, tokenizer)
        assert count == ours["tokens"], (count, ours)
        assert abs(loss - ours["loss"]) < 1e-4 and loss < before - 0.3, (loss, ours, before)

    answer = gradus("generate", "-ckpt", run, "-chat", "-prompt", QUESTION[0]["content"], "-temperature", "0",
                    "-n", "24")[0]
    prompt = torch.tensor([prompt_ids(tokenizer, QUESTION)])
    theirs = merged.generate(prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=24, do_sample=False)
    assert answer["ids"] == theirs[0, prompt.shape[1] :].tolist() and answer["reason"] == "end_of_text", answer

    gradus("ckpt", "convert", run, f"{run}.gguf")
    llama = [str(Path(sys.executable).with_name("llama-completion")), "-m", f"{run}.gguf", "--jinja", "-st",
             "-p", QUESTION[0]["content"], "--temp", "0", "-n", "24", "--no-display-prompt"]
    said = subprocess.run(llama, check=True, capture_output=True, text=True, stdin=subprocess.DEVNULL).stdout
    assert said.strip() == answer["text"] + " [end of text]", (said, answer)
    print(f"{name}: the answers' loss went from {before:.3f} to {ours['loss']:.3f}, and it says {answer['text']!r}")


def main() -> None:
    Path("chats.jsonl").write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in CHATS))
    check("HuggingFaceTB/SmolLM2-135M-Instruct", "smol")
    check("distilbert/distilgpt2", "distilled")


if __name__ == "__main__":
    main()
