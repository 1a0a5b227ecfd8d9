#!/usr/bin/env bash
# Holds the real SmolLM2 to transformers' logits and gradients, and to its forecasts and limits of memory.
set -euo pipefail
model=HuggingFaceTB/SmolLM2-135M
go build -o "$WORK/" ./scripts/gradients
"$PY" scripts/check_llama.py "$WORK/gradients" $model "$TEXT"

export HF_HUB_OFFLINE=1
"$PY" - "$BIN" $model "$WORK" <<'END'
import json, os, subprocess, sys

binaries, model, work = sys.argv[1:]

def run(command):
    job = subprocess.Popen(f"{binaries}/{command} -ckpt {model} -json -threads 2".split(), stdout=subprocess.PIPE)
    lines = [json.loads(line) for line in job.stdout]
    _, status, usage = os.wait4(job.pid, 0)
    assert status == 0, command
    return lines, usage.ru_maxrss / 1024

losses = []
for flags, most_mib in [("", 3000), (f"-recompute -memory 900MiB -spill {work}", 900)]:
    lines, peak = run(f"train -batch 2 -seq 256 -steps 2 -no-save -val-every 0 -sample-every 0 {flags}")
    forecast = lines[0]["memory_bytes"] / 2**20
    print(f"train {flags}: forecast {forecast:.0f} MiB, peak {peak:.0f} MiB")
    assert abs(forecast / peak - 1) <= 0.15 and peak <= most_mib
    losses.append([line["loss"] for line in lines if line["event"] == "step"])
assert len(losses[0]) == 2 and losses[0] == losses[1], losses

_, peak = run("generate -prompt Once -n 128 -temperature 0")
print(f"generate: peak {peak:.0f} MiB")
assert peak <= 400
END
