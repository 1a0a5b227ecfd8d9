#!/usr/bin/env python3
"""Hold tokenize to Hugging Face's tokenizers, with SmolLM2's real files.

    $(scripts/reference-python) scripts/check_tokenizer.py BIN TEXT
"""

import json
import random
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers

sys.path.insert(0, str(Path(__file__).parent.parent / "internal/text/tokens/testdata"))
from make_fixtures import LLAMA3, PATTERNS, awkward  # noqa: E402

MODEL = "HuggingFaceTB/SmolLM2-135M"


def compare(tokenize: Path, name: str, reference: Tokenizer, texts: dict[str, str]) -> None:
    wanted = reference.encode_batch_fast(list(texts.values()), add_special_tokens=False)
    for (kind, text), want in zip(texts.items(), wanted, strict=True):
        # As a record, so that line ends stay as they are.
        command = [str(tokenize), "-tokenizer", name, "-print", "-"]
        printed = subprocess.run(command, input=json.dumps({"text": text}).encode(), stdout=subprocess.PIPE, check=True)
        assert list(map(int, printed.stdout.split())) == want.ids, f"{name}: {kind}"


def main() -> None:
    tokenize, chance = Path(sys.argv[1]) / "tokenize", random.Random(3)
    real = hf_hub_download(MODEL, "tokenizer.json")
    smol = Tokenizer.from_file(real)
    codes = [*range(0x3400), *range(0x9F00, 0xAD00), *range(0xF900, 0x20000), *range(0x2EB00, 0x2FB00)]
    texts = {
        "prose": Path(sys.argv[2]).read_text()[:200_000] + "".join(p.read_text() for p in Path("docs").glob("*.md")),
        "mixture": "".join(awkward(chance) for _ in range(8000)) + ".",
        "every character": "".join(f"a{chr(c)}\u0301\u0334.{chr(c)}1 " for c in codes),
        "runs": "".join(unit * 30_001 for unit in ("a", "=", " ", "7", "語", "\n", "\u0301", "\x04")),
    }
    compare(tokenize, MODEL, smol, texts)

    with tempfile.TemporaryDirectory() as work:
        # Other models' steps, with a vocabulary of a real size.
        def split(pattern: str) -> Any:
            return pre_tokenizers.Split(Regex(pattern), "isolated")

        lower = normalizers.Sequence([normalizers.NFKC(), normalizers.Lowercase()])
        for name, normalizer, steps in [
            ("llama3", normalizers.NFC(), [split(LLAMA3)]),
            ("regex", lower, [pre_tokenizers.Punctuation("contiguous"), split(PATTERNS[2])]),
        ]:
            other = Tokenizer.from_file(real)
            other.normalizer = normalizer
            other.pre_tokenizer = pre_tokenizers.Sequence([*steps, pre_tokenizers.ByteLevel(False, use_regex=False)])
            other.save(f"{work}/{name}.json")
            compare(tokenize, f"{work}/{name}.json", other, texts)

        # A token file is what llm.c's loader checks for: three words, and two bytes an id after 1,024.
        command = [str(tokenize), "-tokenizer", MODEL, "-o", f"{work}/out.bin", "-"]
        subprocess.run(command, input=texts["prose"].encode(), stdout=subprocess.DEVNULL, check=True)
        file, ids = Path(work, "out.bin").read_bytes(), [0, *smol.encode(texts["prose"]).ids]
        assert struct.unpack_from("<3i", file) == (20240520, 1, len(ids))
        assert file[1024:] == struct.pack(f"<{len(ids)}H", *ids)
    print("the ids are those of tokenizers")


if __name__ == "__main__":
    main()
