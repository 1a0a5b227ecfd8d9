"""Compares generate's greedy text and evaluate's loss with transformers', on the real GPT-2."""

import json
import subprocess
import sys
from pathlib import Path

import torch
from transformers import AutoTokenizer, GPT2LMHeadModel

HUB_NAME = "openai-community/gpt2"
PROMPTS = ["The capital of France is", "日本語の文章です。🙂🙂", "<|endoftext|>def main():\n"]
NEW_TOKENS = 24
SEQ, TARGETS = 64, 150  # The last row is partial.


def run(*command: object) -> str:
    return subprocess.run([str(word) for word in command], check=True, stdout=subprocess.PIPE).stdout.decode()


def main() -> None:
    commands, checkpoint, text = (Path(argument) for argument in sys.argv[1:])
    tokenizer = AutoTokenizer.from_pretrained(HUB_NAME)
    model = GPT2LMHeadModel.from_pretrained(HUB_NAME)
    torch.set_grad_enabled(False)

    for prompt, penalty in [*((prompt, 1.0) for prompt in PROMPTS), (PROMPTS[0], 1.3)]:
        ids = torch.tensor([tokenizer.encode(prompt)])
        whole = model.generate(ids, attention_mask=torch.ones_like(ids), do_sample=False, max_new_tokens=NEW_TOKENS,
                               repetition_penalty=penalty)
        want = whole[0, ids.shape[1]:].tolist()
        flags = ["-ckpt", checkpoint, "-prompt", prompt, "-n", NEW_TOKENS, "-temperature", 0, "-json"]
        got = json.loads(run(commands / "generate", *flags, "-repetition-penalty", penalty))
        assert got["ids"] == want, (prompt, got, want)
        want_text = tokenizer.decode(want, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        # Python replaces an unfinished character with one mark, and Go each of its bytes.
        assert got["text"].rstrip("\ufffd") == str(want_text).rstrip("\ufffd"), (got, want_text)
        print("ok  ", repr(prompt + got["text"]))

    tokens = torch.tensor(tokenizer.encode("<|endoftext|>" + text.read_text()[:2000])[: TARGETS + 1])
    rows = [tokens[first : first + SEQ + 1] for first in range(0, TARGETS, SEQ)]
    sums = [torch.nn.functional.cross_entropy(model(r[None, :-1]).logits[0], r[1:], reduction="sum") for r in rows]
    loss = float(sum(sums)) / TARGETS
    flags = ["-ckpt", checkpoint, "-data", text, "-seq", SEQ, "-batch", 2, "-max-tokens", TARGETS, "-json"]
    got = json.loads(run(commands / "evaluate", *flags))
    assert got["tokens"] == TARGETS and abs(got["loss"] - loss) < 1e-4, (got, loss)
    print("ok  ", got, "beside", loss)


if __name__ == "__main__":
    main()
