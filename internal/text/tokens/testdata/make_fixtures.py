#!/usr/bin/env python3
"""Write small tokenizers, and the ids that Hugging Face's tokenizers and transformers give with them.

$(scripts/reference-python) internal/text/tokens/testdata/make_fixtures.py
"""

import json
import random
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

HERE = Path(__file__).parent

# Pieces of awkward text.
BITS = [
    *"a a b e s t S LL re the The Z 7 0 123 ' ' . , = - _ ( ) / \" < > ab".split(),
    *"<s> </s> [X] <|endoftext|> <|im_end|> <think>".split(),
    *" | | |  |\n|\r\n|\t|\u00a0|\u3000|\x85|\x00|\x04|\x1c|\u200d|\ufffd".split("|"),
    *"é e\u0301 語 。 😀 ٣ ² İ Σ \u017f ﬁ 한 \u1112 \u1161 \u11ab ㅏ ｶ ﾞ".split(),
    *"\u0301 \u0323 \u0338 \u0344 \u0f73 \u0958 \u212b \u0b47 \u0b3e".split(),
    *"\U00010041 \U0001fae9 \u1df6 \U00011935 \U00011930 \U00011de0 \ua7cb".split(),  # where Unicode's versions differ
]

TAIL = r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
QWEN2 = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}" + TAIL
LLAMA3 = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}" + TAIL
PATTERNS = [
    QWEN2,
    LLAMA3,
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lo}\p{M}]*[\p{Ll}\p{Lo}\p{M}]+(?i:'s|'ll)?|\p{Lu}+|\p{N}{1,3}" + TAIL,
    r"'(?i:[st]|ll)|[^\r\n\p{L}\p{N}]?+\p{L}+| ?[\p{P}\p{S}]++",
    r" ?[^(\s|[.,。])]+",
    r"\p{N}{1,3}",
    "[一-龥]+",
    r"\s+$",
    r"\s?\p{L}+",
    r"\w+|[^\w\s]+",
    r"\b",
    r"^a|b$",
    r"^",
    r"a*",
    r".{1,3}",
    r'"[^"]*"|\w+',
    r"\d{1,3}(?=(?:\d{3})*\b)",
    r" {2,}",
    r"(?<=a)b",
    r"\p{Han}+",
    r"(?i)s|ll",
    r"\h{,2}e",
    r"\x{3000}|\u00e9",
    r"(?:\r?\n)+(?!\r?\n)",
    r"(ab|a)+?",
    r"\W",
    r"\A.|.\z",
    r"a\Z",
    r"[\p{^L}]+",
    r"(a)\1",
]
BEHAVIORS = ["isolated"] * 3 + ["removed", "merged_with_previous", "merged_with_next", "contiguous"]

Model = tuple[dict[str, int], list[tuple[str, str]]]


def awkward(chance: random.Random, most: int = 20) -> str:
    return "".join(
        chance.choice(BITS) * chance.choices([1, 2, 35], [60, 3, 1])[0] for _ in range(chance.randint(0, most))
    )


def train(chance: random.Random, size: int, without: str = "", first_id: int = 0) -> Model:
    """Return a vocabulary with shuffled ids, and its merges, some of which make a token in a second way."""
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=size, max_token_length=8, initial_alphabet=pre.ByteLevel.alphabet(), show_progress=False
    )
    trained.train_from_iterator([re.sub(r"[>\]]", "", awkward(chance)) for _ in range(2000)], trainer)  # no added token
    model = json.loads(trained.to_str())["model"]
    tokens = sorted(token for token in model["vocab"] if not set(token) & set(without))
    merges = [(left, right) for left, right in model["merges"] if left + right in tokens]
    merges += [
        (t[:i], t[i:])
        for t in tokens
        for i in range(1, len(t))
        if t[:i] in tokens and t[i:] in tokens and (t[:i], t[i:]) not in merges
    ]
    chance.shuffle(tokens)
    return {token: first_id + i for i, token in enumerate(tokens)}, merges


def save(name: str, files: dict[str, Any]) -> None:
    (HERE / name).mkdir(exist_ok=True)
    for file, value in files.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        (HERE / name / file).write_text(text, encoding="utf-8")


def split(pattern: str) -> Any:
    return pre.Sequence([pre.Split(Regex(pattern), "isolated"), pre.ByteLevel(add_prefix_space=False, use_regex=False)])


def make_folders(chance: random.Random) -> None:
    vocab, merges = train(chance, 400, without="Ą", first_id=2)  # as in SmolLM2, the byte 4 has no token
    smol = Tokenizer(models.BPE({"<|endoftext|>": 0, "<|im_end|>": 1, **vocab}, merges))
    smol.pre_tokenizer = pre.Sequence([pre.Digits(individual_digits=True), pre.ByteLevel(add_prefix_space=False)])
    smol.add_special_tokens(["<|endoftext|>", "<|im_end|>"])
    older = json.loads(smol.to_str())
    older["model"]["merges"] = [" ".join(merge) for merge in merges]
    save(
        "smollm",
        {
            "tokenizer.json": older,
            "tokenizer_config.json": {"eos_token": "<|im_end|>", "chat_template": "{{ messages }}"},
        },
    )

    vocab, merges = train(chance, 400)
    qwen = Tokenizer(models.BPE(vocab, merges))
    qwen.normalizer, qwen.pre_tokenizer, qwen.decoder = norm.NFC(), split(QWEN2), decoders.ByteLevel()
    qwen.add_special_tokens(["<|endoftext|>", "<|im_end|>"])
    qwen.add_tokens([AddedToken("<think>", normalized=False)])
    added = {token.pop("id"): token for token in json.loads(qwen.to_str())["added_tokens"]}
    config = {
        "tokenizer_class": "Qwen2Tokenizer",
        "eos_token": "<|im_end|>",
        "bos_token": None,
        "added_tokens_decoder": added,
    }
    settings = {"tokenizer_config.json": config, "generation_config.json": {"eos_token_id": [401, 400]}}
    merges_text = "#version: 0.2\n" + "".join(f"{left} {right}\n" for left, right in merges)
    save("qwen", {"tokenizer.json": qwen.to_str(), **settings})
    save("qwen-vocab", {"vocab.json": vocab, "merges.txt": merges_text, **settings})

    save(
        "gpt2-vocab",
        {
            "vocab.json": {**vocab, "<|endoftext|>": 400},
            "merges.txt": merges_text,
            "added_tokens.json": {"[X]": 402, "<s>": 401},
            "special_tokens_map.json": {"bos_token": "<s>", "pad_token": {"content": "</s>", "lstrip": True}},
            "tokenizer_config.json": {
                "tokenizer_class": "GPT2Tokenizer",
                "add_prefix_space": True,
                "add_bos_token": True,
            },
        },
    )

    llama = Tokenizer(models.BPE(vocab, merges[5:], ignore_merges=True))
    llama.pre_tokenizer = split(LLAMA3)
    llama.add_special_tokens(["<s>", "</s>"])
    llama.post_processor = processors.Sequence(
        [processors.ByteLevel(), processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 400)])]
    )
    save(
        "llama3", {"tokenizer.json": llama.to_str(), "tokenizer_config.json": {"bos_token": "<s>", "eos_token": "</s>"}}
    )


def odd_tokenizer(chance: random.Random, model: Model) -> Tokenizer:
    """Return a tokenizer of random parts."""

    def maybe(odds: float) -> bool:
        return chance.random() < odds

    def pattern() -> Any:
        return Regex(chance.choice(PATTERNS)) if maybe(0.85) else chance.choice([" ", "ab", "a", "\n"])

    splitters: list[Callable[[], Any]] = [lambda: pre.Split(pattern(), chance.choice(BEHAVIORS), maybe(0.2))] * 4
    splitters += [lambda: pre.Digits(maybe(0.5)), lambda: pre.Punctuation(chance.choice(BEHAVIORS))]
    normalizers: list[Callable[[], Any]] = [
        norm.NFC,
        norm.NFD,
        norm.NFKC,
        norm.NFKD,
        norm.Lowercase,
        lambda: norm.Strip(maybe(0.6), maybe(0.6)),
    ]
    normalizers += [
        lambda: norm.Prepend(chance.choice(" e")),
        lambda: norm.Replace(chance.choice([Regex(r"\s+"), "ab"]), chance.choice(["", " "])),
    ]

    def some(parts: list[Callable[[], Any]], counts: list[int]) -> list[Any]:
        return [chance.choice(parts)() for _ in range(chance.choice(counts))]

    unknown = {"unk_token": "?", "fuse_unk": maybe(0.5)} if maybe(0.3) else {}
    odd = Tokenizer(models.BPE(*model, ignore_merges=maybe(0.3), **unknown))
    odd.normalizer = norm.Sequence(some(normalizers, [0, 0, 1, 1, 2, 3]))
    byte_level = pre.ByteLevel(add_prefix_space=maybe(0.3), use_regex=maybe(0.4))
    odd.pre_tokenizer = pre.Sequence([*some(splitters, [0, 1, 1, 2]), byte_level, *some(splitters, [0, 0, 0, 0, 1])])
    flags = chance.choice([0, 0.3])
    for content in chance.sample(["<s>", "</s>", "[X]", "<s></s>", "The", "é", "s>", "a b"], chance.randint(0, 3)):
        beside = {flag: maybe(flags) for flag in ("single_word", "lstrip", "rstrip")}
        odd.add_tokens([AddedToken(content, normalized=maybe(0.4), special=maybe(0.5), **beside)])
    if maybe(0.2):
        odd.post_processor = chance.choice(
            [processors.RobertaProcessing(("b", 5), ("a", 3)), processors.TemplateProcessing("$A b", None, [("b", 5)])]
        )
    return Tokenizer.from_str(odd.to_str())


def checksums(tokenizer: Tokenizer, texts: list[str]) -> dict[str, int]:
    """Return a checksum of all the texts' ids for each way to encode them."""
    sums = {}
    for way in ("plain", "prompt", "literal"):
        tokenizer.encode_special_tokens = way == "literal"
        ids = [tokenizer.encode(text, add_special_tokens=way == "prompt").ids for text in texts]
        sums[way] = zlib.crc32(str(ids).replace(",", "").encode())
    return sums


def main() -> None:
    from transformers import AutoTokenizer  # it is slow to import, and only the older files need it

    chance = random.Random(1)
    make_folders(chance)
    texts = [awkward(chance) for _ in range(120)]
    cases: list[dict[str, Any]] = []
    for name in ("smollm", "qwen", "llama3"):
        cases.append({"folder": name, **checksums(Tokenizer.from_file(str(HERE / name / "tokenizer.json")), texts)})
    for name in ("qwen-vocab", "gpt2-vocab"):
        cases.append({"folder": name, **checksums(AutoTokenizer.from_pretrained(HERE / name).backend_tokenizer, texts)})
    smol = json.loads((HERE / "smollm/tokenizer.json").read_text(encoding="utf-8"))["model"]
    for _ in range(80):
        odd = odd_tokenizer(chance, (smol["vocab"], [tuple(merge.split(" ")) for merge in smol["merges"]]))
        parts = json.loads(odd.to_str())
        parts["model"] = {key: parts["model"][key] for key in ("ignore_merges", "unk_token", "fuse_unk")}
        cases.append(
            {
                "folder": "smollm",
                "parts": {key: value for key, value in parts.items() if key != "version"},
                **checksums(odd, texts),
            }
        )
    lines = ",\n".join(json.dumps(case, separators=(",", ":")) for case in cases)
    (HERE / "cases.json").write_text(
        f'{{"bits":{json.dumps(BITS)},\n"texts":{json.dumps(texts)},\n"cases":[\n{lines}]}}\n'
    )


if __name__ == "__main__":
    main()
