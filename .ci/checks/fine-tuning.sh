#!/usr/bin/env bash
# With no settings, a real model fine-tuned on a short text ends better than it began, and near its best.
# Mixed precision ends where float32 does.
set -euo pipefail
head -c 10000 docs/library.md >"$WORK/text.txt"
cd "$WORK"
"$BIN/train" -ckpt distilgpt2 -data text.txt -out run -json >run.jsonl
"$BIN/train" -ckpt run/best -data text.txt -steps 0 -no-save -json >best.jsonl
"$BIN/train" -ckpt distilgpt2 -data text.txt -precision float32 -no-save -sample-every 0 -json >exact.jsonl
"$PY" - <<'END'
import json

lines = [json.loads(line) for line in open("run.jsonl")]
losses = [line["loss"] for line in lines if line["event"] == "val"]
print(f"validation loss {losses[0]:.3f} at first, {min(losses):.3f} at best, {losses[-1]:.3f} after {lines[-1]['step']} steps")
assert losses[-1] < losses[0] and losses[-1] < min(losses) + 0.1
assert lines[-1]["best_loss"] == min(losses) == json.loads(open("best.jsonl").readlines()[-1])["best_loss"]
exact = json.loads(open("exact.jsonl").readlines()[-1])["best_loss"]
assert abs(exact - min(losses)) < 0.005, exact
END
