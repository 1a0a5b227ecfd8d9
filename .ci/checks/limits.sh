#!/usr/bin/env bash
# Wrong files, and files past docs/limits.md, get one line and exit 1 under a cap on memory and time.
set -euo pipefail

"$PY" scripts/check_limits.py refusals "$BIN" "$WORK"
