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

# Models with tokenizers of their own, by way of a run. The last takes its tokenizer from the hub, without the weights.
for name in chat added; do
  "$BIN/train" -ckpt "$root/internal/store/modelfile/testdata/$name" -seq 16 -steps 2 -out "$name-run" >/dev/null
  "$BIN/ckpt" convert "$name-run/best" "$name"
done
head -c 20000 "$TEXT" >text.txt
"$BIN/train" -ckpt HuggingFaceTB/SmolLM2-135M -data text.txt -batch 1 -seq 16 -steps 1 -val-every 0 -sample-tokens 2 -out smol-run >/dev/null
"$BIN/ckpt" convert smol-run smol
rm smol-run/save-*/optimizer.safetensors
HF_HUB_CACHE=$WORK/cache "$BIN/train" -tokenizer HuggingFaceTB/SmolLM2-135M-Instruct -layers 1 -width 8 -data text.txt -steps 1 -out instruct-run >/dev/null
"$BIN/ckpt" convert instruct-run instruct
HF_HUB_OFFLINE=1 "$PY" "$root/scripts/check_huggingface.py" "$BIN"
