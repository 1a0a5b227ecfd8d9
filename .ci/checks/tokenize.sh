#!/usr/bin/env bash
# tokenize gives Python tiktoken's ids, and llm.c's own files for Tiny Shakespeare.
set -euo pipefail

PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=tokenizer/testdata "$PY" - "$BIN/tokenize" "$DATA" "$WORK" <<'PYTHON'
import json, random, subprocess, sys
from pathlib import Path

from make_ids import BITS, encoding

tokenize, data, work = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
gpt2, chance = encoding(), random.Random(2)
shakespeare = (data / "tinyshakespeare.txt").read_text()
characters = [chr(c) for c in range(32, 0x32000) if not 0xD800 <= c < 0xE000]
texts = {
    "prose": shakespeare,
    "code": "".join(path.read_text() for path in sorted(Path("data").glob("*.go"))),
    "mixture": "".join(chance.choices([*BITS, "<|endoftext|>"], k=300_000)),
    "every character": "".join(f"a{c}'s {c}1" for c in characters),
    "runs": "".join(unit * 30_001 for unit in ("a", "=", " ", "7", "語", "\n")),
}
for name, text in texts.items():
    printed = subprocess.run([tokenize, "-print", "-"], input=text.encode(), stdout=subprocess.PIPE, check=True).stdout
    assert list(map(int, printed.split())) == gpt2.encode(text, allowed_special="all"), name

# llm.c makes each paragraph a document.
paragraphs = shakespeare.replace("\n\n", "\n\n\0").split("\0")
(work / "in.jsonl").write_text("".join(json.dumps({"text": p}) + "\n" for p in paragraphs))
subprocess.run([tokenize, "-o", work / "text.bin", work / "in.jsonl"], check=True)
validation, train = ((data / f"tiny_shakespeare_{part}.bin").read_bytes() for part in ("val", "train"))
assert (work / "text.bin").read_bytes()[1024:] == validation[1024:] + train[1024:], "llm.c's tokens"
subprocess.run([tokenize, "-o", work / "copy.bin", data / "tiny_shakespeare_train.bin"], check=True)
assert (work / "copy.bin").read_bytes() == train, "llm.c's header"
PYTHON
