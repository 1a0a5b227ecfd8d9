#!/usr/bin/env bash
# Passes models and the download cache both ways between us and transformers.
set -euo pipefail
root=$PWD
cd "$WORK"

# Python's cache serves us, and our .bin of those weights is the oracle's.
HF_HUB_OFFLINE=1 "$BIN/ckpt" info gpt2_124M.bin
cmp gpt2_124M.bin "$REAL/model.bin"

# Versions 3 and 5 come back byte for byte.
"$BIN/ckpt" convert gpt2_124M.bin gpt2
"$BIN/ckpt" convert -force gpt2 gpt2_124M.bin
cmp gpt2_124M.bin "$REAL/model.bin"
"$BIN/ckpt" convert -bf16 gpt2 bf16.bin
"$BIN/ckpt" convert -bf16 bf16.bin gpt2-bf16
"$BIN/ckpt" convert -bf16 -force gpt2-bf16 gpt2_124M.bin
cmp gpt2_124M.bin bf16.bin
rm gpt2_124M.bin bf16.bin

# The rest is compared with transformers, which is offline by then.
HF_HUB_CACHE=$WORK/cache "$BIN/ckpt" info distilbert/distilgpt2
"$BIN/ckpt" convert "$root/internal/store/modelfile/testdata/unusual" unusual
for run in dense:1 sparse:0.25; do
  "$BIN/train" -layers 2 -width 64 -steps 30 -density "${run#*:}" -val-every 0 -sample-every 0 -out "${run%:*}-run" >/dev/null
  "$BIN/ckpt" convert "${run%:*}-run" "${run%:*}"
done
HF_HUB_OFFLINE=1 "$PY" "$root/scripts/check_huggingface.py" "$BIN"
