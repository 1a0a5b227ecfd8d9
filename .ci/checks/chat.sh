#!/usr/bin/env bash
# Holds chat templates to transformers, and LoRA fine-tunes on conversations to PEFT and llama.cpp.
set -euo pipefail
root=$PWD
go build -o "$WORK/" ./scripts/examples
cd "$WORK"
"$PY" "$root/scripts/check_chat.py" "$WORK/examples"
"$PY" "$root/scripts/check_lora.py" "$BIN"
