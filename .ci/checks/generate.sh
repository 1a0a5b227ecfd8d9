#!/usr/bin/env bash
# Compares generate and evaluate with transformers, on the real GPT-2, and evaluate on SmolLM2 too.
set -euo pipefail

"$PY" scripts/check_generate.py "$BIN" "$REAL/model.bin" "$TEXT"
"$PY" scripts/check_evaluate.py "$BIN" openai-community/gpt2 HuggingFaceTB/SmolLM2-135M

# Under a ulimit a command works or refuses; it never dies in Go's runtime.
for limit in "-v 1600000" "-d 400000"; do
  for command in "generate -n 1" "train -steps 1 -no-save"; do
    if bash -c "ulimit $limit && exec \"\$0\"/$command -ckpt \"\$1\"" "$BIN" "$REAL/model.bin" 2>"$WORK/err" ||
      ! grep -q "ulimit ${limit% *}" "$WORK/err"; then
      cat "$WORK/err" >&2
      echo "$command was not refused under ulimit $limit" >&2
      exit 1
    fi
  done
done
(ulimit -v 2200000 && "$BIN/generate" -n 1 -ckpt "$REAL/model.bin" && "$BIN/train" -steps 2 -no-save) >/dev/null
