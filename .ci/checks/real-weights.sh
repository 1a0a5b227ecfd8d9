#!/usr/bin/env bash
# Holds OpenAI's GPT-2 to PyTorch's logits and gradients, and to the losses that llm.c publishes.
set -euo pipefail

# With no losses.txt beside the state, verify takes the published ten.
ln -s "$REAL/model.bin" "$REAL/debug_state.bin" "$WORK"
"$BIN/verify" -json -state "$WORK/debug_state.bin" >"$WORK/verify.jsonl"
"$BIN/train" -json -preset llmc -ckpt "$REAL/model.bin" -steps 2 -sample-every 0 -no-save \
  -data "$DATA/tiny_shakespeare_train.bin" -val-data "$DATA/tiny_shakespeare_val.bin" >"$WORK/train.jsonl"

"$PY" - <<'EOF'
import json
import os
from pathlib import Path

work, real = Path(os.environ["WORK"]), Path(os.environ["REAL"])


def lines(name, event):
    return [line for line in map(json.loads, (work / name).read_text().splitlines()) if line["event"] == event]


def expect(what, got, want, tolerance):
    print(what, [round(x, 4) for x in got])
    assert len(got) == len(want) and all(abs(g - w) < tolerance for g, w in zip(got, want)), want


checks = lines("verify.jsonl", "check")
assert len(checks) == 2 + (4 + 12 * 12) + 10 and all(check["ok"] for check in checks)
print("worst gradient", max((check["error"], check["name"]) for check in checks if check["name"].startswith("d")))
steps = [check for check in checks if "step" in check]
assert (steps[0]["want"], steps[9]["want"]) == (5.2700071, 0.3765110)
expect("ten steps", [s["got"] for s in steps], [float(x) for x in (real / "losses.txt").read_text().split()], 1e-2)

figures = [lines("train.jsonl", "val")[0], *lines("train.jsonl", "step")]
expect("-preset llmc", [line["loss"] for line in figures], [5.3255, 4.6778, 5.1916], 1e-3)
EOF
