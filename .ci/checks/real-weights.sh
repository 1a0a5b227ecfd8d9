#!/usr/bin/env bash
# Holds OpenAI's GPT-2 to PyTorch's logits, loss, gradients and ten steps.
set -euo pipefail

"$BIN/verify" -json -state "$REAL/debug_state.bin" >"$WORK/verify.jsonl" || { grep '"ok":false' "$WORK/verify.jsonl"; exit 1; }
tail -n 1 "$WORK/verify.jsonl"
# Logits and loss, four gradients outside the blocks and twelve in each, and the steps.
[[ $(grep -c '"event":"check".*"ok":true' "$WORK/verify.jsonl") == $((2 + 4 + 12 * 12 + 10)) ]]
