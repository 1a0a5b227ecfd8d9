#!/usr/bin/env bash
# Has llama.cpp run our GGUF files, and holds what it gives to transformers. So too for models with added tokens.
set -euo pipefail
root=$PWD
go build -o "$WORK/" ./scripts/grow
cd "$WORK"

# A sparse run on bytes, and the folder from which transformers reads it.
"$BIN/train" -layers 2 -width 64 -steps 60 -density 0.5 -val-every 0 -sample-every 0 -out run >/dev/null
"$BIN/ckpt" convert run run-folder

# New Llamas, on bytes and on a learned tokenizer.
head -c 20000 "$TEXT" >text.txt
"$BIN/tokenize" -learn 300 -o learned text.txt >/dev/null
for tokenizer in bytes learned; do
  "$BIN/train" -new llama -layers 2 -width 64 -tokenizer "$tokenizer" -data text.txt -steps 40 -val-every 0 -sample-every 0 \
    -out "new-$tokenizer" >/dev/null
  "$BIN/ckpt" convert "new-$tokenizer" "new-$tokenizer-folder"
done
"$PY" "$root/scripts/check_gguf.py" "$BIN" "$TEXT"
