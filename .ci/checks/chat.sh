#!/usr/bin/env bash
# Holds chat templates to transformers, and LoRA fine-tunes on conversations to PEFT and llama.cpp. Runs the chat service.
set -euo pipefail
root=$PWD
go build -o "$WORK/" ./scripts/examples ./examples/chat-service
cd "$WORK"
"$PY" "$root/scripts/check_chat.py" "$WORK/examples"
"$PY" "$root/scripts/check_lora.py" "$BIN"
"$PY" "$root/scripts/check_service.py" "$BIN" "$WORK/chat-service"

# At the end of its context, distilgpt2 would say end-of-text whatever the text.
"$BIN/generate" -ckpt distilbert/distilgpt2 -prompt "$(head -c 20000 "$TEXT")" -n 1 -temperature 0 -json | grep '"reason":"length"'
