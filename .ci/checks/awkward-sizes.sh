#!/usr/bin/env bash
# Runs verify on random models whose sizes suit no vector or tile, on the fastest kernels and the portable ones.
set -euo pipefail

# One process for all, since importing PyTorch takes longer than the work.
"$PY" -B - <<'EOF'
import os
import sys

sys.path.append("scripts")
import oracle

for name, shape, batch, seq in [  # a shape is layers, heads, width, vocabulary, context
    ("ragged", "2,3,21,301,32", 3, 17),
    ("one-token", "2,5,35,129,4", 1, 1),
    ("long", "2,2,26,67,400", 1, 389),
    ("head-size-1", "1,7,7,2,9", 5, 9),
    ("wide", "3,3,201,1031,70", 2, 67),
    ("real-vocabulary", "1,1,13,50257,8", 2, 7),
]:
    sys.argv[1:] = [f"{os.environ['WORK']}/{name}", "--random", shape, "--batch", str(batch), "--seq", str(seq)]
    oracle.main()
EOF

for state in "$WORK"/*/debug_state.bin; do
  for kernel in "${GRADUS_KERNEL:-}" portable; do
    printf '%s, %s: ' "$(basename "$(dirname "$state")")" "${kernel:-fastest}"
    GRADUS_KERNEL=$kernel "$BIN/verify" -state "$state" -tol 1e-4 -threads 3 | tail -n 1
  done
done
