#!/usr/bin/env bash
# Runs the real train binary: the default run, memory, signals, a failing disk and 50 kills.
set -euo pipefail
cd "$WORK"
export XDG_CACHE_HOME=$WORK/cache

fail() {
  echo "FAIL: $*" >&2
  exit 1
}
train() { timeout -k 5 300 "$BIN/train" "$@"; }
quiet=(-val-every 0 -sample-every 0)

# await FILE PATTERN: a job in the background has printed it.
await() {
  for _ in {1..12000}; do
    grep -qs -- "$2" "$1" && return
    sleep 0.01
  done
  fail "$1 never had $2"
}

# With no flags it learns to spell.
train -json >default.jsonl
"$PY" - <<'END'
import json, pathlib, re

lines = [json.loads(line) for line in open("default.jsonl")]
last = {line["event"]: line for line in lines}
words = re.findall("[a-z]+", last["sample"]["text"].lower())
print(f"validation loss {last['val']['loss']:.3f}: {last['sample']['text']!r}")
assert last["val"]["loss"] < 0.6 and len(words) > 20 and "the" in words
assert (pathlib.Path(last["save"]["path"]) / "loss.png").stat().st_size > 5000
END

# The forecast is within 15% of the peak resident memory, and a budget holds.
"$PY" - "$BIN/train" <<'END'
import json, os, subprocess, sys

for flags, most_mib in [
    ("-batch 12 -optimizer adamw", 64),
    ("-batch 12 -optimizer muon", 64),
    ("-batch 64", None),
    ("-new llama -width 384", None),
    ("-batch 64 -recompute", None),
    ("-batch 12 -tokenizer gpt2", None),
    ("-new gru -batch 64", None),
    ("-width 512 -batch 4 -density 0.1", None),
    ("-width 384 -replicas 3 -zero 3 -batch 1", None),
    ("-width 512 -batch 4 -memory 128MiB -val-every 1 -val-batches 1 -sample-every 2 -sample-tokens 4", 128),
    ("-new gpt2 -steps 1", 2200),
    ("-new gpt2 -steps 1 -memory 768MiB", 768),
]:
    common = "-json -threads 2 -steps 2 -no-save -val-every 0 -sample-every 0 "
    job = subprocess.Popen([sys.argv[1], *(common + flags).split()], stdout=subprocess.PIPE)
    forecast = json.loads(job.stdout.readlines()[0])["memory_bytes"] / 2**20
    _, status, usage = os.wait4(job.pid, 0)
    peak = usage.ru_maxrss / 1024
    print(f"{flags}: forecast {forecast:.0f} MiB, peak {peak:.0f} MiB")
    assert status == 0 and abs(forecast / peak - 1) <= 0.15 and peak <= (most_mib or peak)
END

# However it is ended, the run goes on to the same bits as one that was left alone.
head -c 20000 "$TEXT" >text.txt
small=(-layers 2 -heads 2 -width 32 -context 16 -optimizer muon -batch 4 -dropout 0.1 -data text.txt -decay-steps 500 -threads 1 "${quiet[@]}")
saved_step() { "$BIN/train" -resume "$1" -dry-run | sed -n 's/.*resumed after step \([0-9]*\).*/\1/p'; }
train "${small[@]}" -steps 1 -out run >/dev/null
forever=(-resume run -steps 1000000000)

set -m # Without job control a background job ignores SIGINT.
for stop in INT:130 TERM:143 HUP:129; do
  rm -f out
  env --default-signal=HUP,INT "$BIN/train" "${forever[@]}" >out 2>err &
  await out ': loss'
  kill -"${stop%:*}" $!
  status=0
  wait $! || status=$?
  ((status == ${stop#*:})) || fail "SIG${stop%:*} gave the status $status"
  grep -q "after step $(saved_step run); to go on: train -resume run" err || fail "SIG${stop%:*}: $(cat err)"
done
set +m
status=0
train "${forever[@]}" 2>err | head -n 8 >/dev/null || status=$?
((status == 141)) && grep -q 'train -resume run' err || fail "a closed pipe gave the status $status: $(cat err)"

before=$(saved_step run)
if (ulimit -f 64 && train "${forever[@]}" -save-every 1 2>&1) | cat >err; then fail "a save past the limit on file size passed"; fi
grep -q 'cannot save step.*the last save is still' err && (($(saved_step run) == before)) || fail "a failed save: $(cat err)"

RANDOM=1
for _ in {1..50}; do
  rm -f out
  "$BIN/train" "${forever[@]}" -save-every 1 >out &
  if ((RANDOM % 5)); then await out ': loss'; fi # The others die while starting.
  sleep "0.$(printf %03d $((RANDOM % 150)))"
  kill -KILL $!
  status=0
  wait $! 2>/dev/null || status=$?
  ((status == 137)) || fail "the run ended by itself, with the status $status"
  now=$(saved_step run)
  reported=$(sed -n 's/^step \([0-9]*\): saved.*/\1/p' out | tail -n 1)
  ((now >= before && now >= ${reported:-0})) || fail "after a kill the save is of step $now"
  before=$now
done

steps=$((before + 3))
train -resume run -steps $steps -save-every 0 >/dev/null
train "${small[@]}" -steps $steps -out straight >/dev/null
for file in model optimizer; do
  cmp run/save-*-step-$steps/$file.safetensors straight/save-*-step-$steps/$file.safetensors
done
(($(grep -c '"event":"step"' run/metrics.jsonl) == steps)) || fail "the metrics don't have each step once"
[[ -z $(find run -name '*.partial') ]] || fail "killed saves left files behind"
"$PY" - <<'END'
import json, math
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

shown = EventAccumulator("run", size_guidance={"scalars": 0}).Reload().Scalars("train/loss")
logged = [line for line in map(json.loads, open("run/metrics.jsonl")) if line["event"] == "step"]
assert [point.step for point in shown] == [line["step"] for line in logged], "TensorBoard doesn't have each step once"
assert all(math.isclose(point.value, line["loss"], rel_tol=1e-6) for point, line in zip(shown, logged))
END
echo "after 4 stops, a failed save and 50 kills, $steps steps gave the same bits"
