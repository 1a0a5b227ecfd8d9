#!/usr/bin/env bash
# tokenize gives Python tiktoken's ids with GPT-2's tokenizer, and Hugging Face's with others. It learns as their trainer does.
set -euo pipefail

PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=tokenizer/testdata "$PY" - "$BIN/tokenize" "$TEXT" <<'PYTHON'
import random, subprocess, sys
from pathlib import Path

from make_ids import BITS, encoding

tokenize = sys.argv[1]
gpt2, chance = encoding(), random.Random(2)
characters = [chr(c) for c in range(32, 0x32000) if not 0xD800 <= c < 0xE000]
texts = {
    "prose": Path(sys.argv[2]).read_text() + "".join(path.read_text() for path in sorted(Path("docs").glob("*.md"))),
    "code": "".join(path.read_text() for path in sorted(Path("data").glob("*.go"))),
    "mixture": "".join(chance.choices([*BITS, "<|endoftext|>"], k=300_000)),
    "every character": "".join(f"a{c}'s {c}1" for c in characters),
    "runs": "".join(unit * 30_001 for unit in ("a", "=", " ", "7", "語", "\n")),
}
for name, text in texts.items():
    printed = subprocess.run([tokenize, "-print", "-"], input=text.encode(), stdout=subprocess.PIPE, check=True).stdout
    assert list(map(int, printed.split())) == gpt2.encode(text, allowed_special="all"), name
PYTHON

PYTHONDONTWRITEBYTECODE=1 "$PY" scripts/check_tokenizer.py "$BIN" "$TEXT"

root=$PWD
cd "$WORK"
PYTHONDONTWRITEBYTECODE=1 "$PY" "$root/scripts/check_learn.py" "$BIN"
