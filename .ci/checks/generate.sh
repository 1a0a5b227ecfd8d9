#!/usr/bin/env bash
# Compares generate and evaluate with transformers, on the real GPT-2.
set -euo pipefail

"$PY" scripts/check_generate.py "$BIN" "$REAL/model.bin" "$TEXT"
