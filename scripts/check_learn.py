#!/usr/bin/env python3
"""Hold tokenize -learn to Hugging Face's trainer, and follow its tokenizer into transformers and llama.cpp.

    check_learn.py BIN

It writes in the working folder. The texts come from Go's own tree. llama.cpp's programs must lie beside this Python.
"""

import json
import random
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

sys.path.insert(0, str(Path(__file__).parent.parent / "internal/text/learn/testdata"))
from make_merges import train  # noqa: E402

SIZE = 3000
# Other split rules or a normalizer would give other ids.
AWKWARD = "  I'LL say:\r\n\n\tx.y = 12345 + 3.14;  cafe\u0301 привет 猫が好き 🙂 #versions<|endoftext|> The light"


def run(program: Path | str, *args: Any) -> str:
    command = [str(program), *map(str, args)]
    return subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=True).stdout


def gradus(name: str, *args: Any) -> str:
    return run(Path(sys.argv[1], name), *args)


def records(name: str, texts: list[str]) -> str:
    Path(name).write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return name


def our_ids(tokenizer: str, text: str) -> list[int]:
    return list(map(int, gradus("tokenize", "-tokenizer", tokenizer, "-print", records("one.jsonl", [text])).split()))


def corpora() -> dict[str, str]:
    source = Path(run("go", "env", "GOROOT").strip(), "src")
    english = (source / "testdata/Isaac.Newton-Opticks.txt").read_text()
    code = "".join(path.read_text() for path in sorted(source.glob("go/*/*.go"))[::4])
    chance = random.Random(1)
    signs = {
        word: "".join(chr(0x4E00 + int(3000 * chance.random() ** 3)) for _ in range(1 + len(word) // 5))
        for word in sorted(set(re.findall(r"\w+", english)))
    }
    return {
        "english": english,
        "cyrillic": english.translate({c: c + 0x3CF for c in range(ord("a"), ord("z") + 1)}),
        # No spaces, so a word is a whole clause, as in Chinese.
        "han": re.sub(r"(\w+) ?", lambda word: signs[word[1]], english),
        "code": code + "#version\n#versions\n" * 99,  # a merge that tokenizers could take for a file's header
    }


def check_packing(name: str, text: str) -> None:
    documents = [text[at : at + 2000] for at in range(0, len(text), 2000)]
    seen, unseen = [d for i, d in enumerate(documents) if i % 10 != 5], "".join(documents[5::10]) + AWKWARD
    gradus("tokenize", "-learn", SIZE, "-o", name, records(f"{name}.jsonl", seen))
    ids, loaded = our_ids(name, unseen), AutoTokenizer.from_pretrained(name)
    ratio = len(ids) / len(train(seen, SIZE).encode(unseen).ids)
    print(f"{name}: {ratio:.4f} times the tokens of Hugging Face's trainer", flush=True)
    assert 0.98 < ratio < 1.02
    assert (len(loaded), loaded.eos_token_id) == (SIZE, SIZE - 1)
    assert loaded.encode(unseen) == ids and loaded.decode(ids) == unseen


def check_model(name: str) -> None:
    quiet = "-steps 2 -batch 2 -val-every 0 -sample-every 0".split()
    sizes = "-new gpt2 -layers 1 -heads 2 -width 32 -context 64".split()
    gradus("train", *sizes, *quiet, "-tokenizer", name, "-data", f"{name}.jsonl", "-out", "base")
    turns = [[{"role": "user", "content": f"Say {i}."}, {"role": "assistant", "content": str(i)}] for i in range(20)]
    Path("chats.jsonl").write_text("".join(json.dumps({"messages": turn}) + "\n" for turn in turns))
    gradus("train", "-ckpt", "base", *quiet, "-data", "chats.jsonl", "-out", "tuned")
    gradus("ckpt", "convert", "tuned", "exported")
    gradus("ckpt", "convert", "tuned", "tuned.gguf")

    exported, ids = AutoTokenizer.from_pretrained("exported"), our_ids(name, AWKWARD)
    assert exported.encode(AWKWARD) == ids
    assert exported.apply_chat_template(turns[7], tokenize=False) == "User: Say 7.\n\nAssistant: 7<|endoftext|>"
    Path("awkward.txt").write_bytes(AWKWARD.encode())
    flags = "-m tuned.gguf --no-escape --log-disable --ids -f awkward.txt".split()
    assert json.loads(run(Path(sys.executable).with_name("llama-tokenize"), *flags)) == ids
    print("transformers and llama.cpp give the ids of a model that was trained with it")


if __name__ == "__main__":
    for corpus in corpora().items():
        check_packing(*corpus)
    check_model("code")
