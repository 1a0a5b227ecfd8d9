#!/usr/bin/env python3
"""Write merges.json: some texts, and all that Hugging Face's trainer learns from them.

$(scripts/reference-python) internal/text/learn/testdata/make_merges.py
"""

import json
import random
import sys
from pathlib import Path

from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent.parent / "tokens/testdata"))
from make_fixtures import BITS, QWEN2  # noqa: E402


def train(texts: list[str], size: int) -> Tokenizer:
    """Learn with our split rule. As with us, end-of-text is the last of the tokens."""
    tokenizer = Tokenizer(models.BPE())
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(QWEN2), "isolated"), to_bytes])
    trainer = trainers.BpeTrainer(vocab_size=size - 1, initial_alphabet=to_bytes.alphabet(), show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)
    tokenizer.add_special_tokens(["<|endoftext|>"])
    return tokenizer


def main() -> None:
    chance = random.Random(1)
    bits = [*BITS, *"aaa aaaa abab ==== на она 日本語 #version".split(), "    "]
    texts = ["".join(chance.choices(bits, k=60)) for _ in range(25)]
    learned = train(texts, 100_000)
    merges = [" ".join(pair) for pair in json.loads(learned.to_str())["model"]["merges"]]
    fixture = {"texts": texts, "merges": merges, "ids": learned.encode(texts[0]).ids}
    (HERE / "merges.json").write_text(json.dumps(fixture, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()
