#!/usr/bin/env bash
# Trains under Open MPI and MPICH on this machine alone: every stage against one process, resuming, and faulty ranks.
set -euo pipefail
cd "$WORK"
export XDG_CACHE_HOME=$WORK/cache
head -c 20000 "$TEXT" >text.txt

fail() {
  echo "FAIL: $*" >&2
  exit 1
}

limit=120
open_mpi() {
  # Jobs that start together race to make a shared session folder.
  OMPI_MCA_orte_tmpdir_base=$(mktemp -d "$WORK/s.XXXX") timeout -k 5 $limit \
    mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca oob_tcp_if_include lo "$@" </dev/null
}
openmpi() { open_mpi --mca btl self,vader "$@"; }
tcp() { open_mpi --mca btl self,tcp --mca btl_tcp_if_include lo "$@"; }
mpich() { UCX_TLS=self,sm timeout -k 5 $limit mpirun.mpich -iface lo -hosts localhost "$@" </dev/null; }

train=("$BIN/train" -json -threads 1)
common=(-data text.txt -seq 8 -dropout 0.1 -steps 4 -decay-steps 20 -lr 0.003 -clip 0.05 -val-every 4 -sample-tokens 4 -optimizer adamw)
declare -A models=(
  [dense]="-layers 2 -heads 3 -width 9 -context 8"
  [sparse]="-layers 2 -heads 2 -width 8 -context 8 -density 0.4 -block 2 -regrow-every 2"
  [gru]="-new gru -layers 2 -width 7"
  [muon]="-new llama -layers 2 -heads 2 -width 8 -context 8 -dropout 0 -optimizer muon"
)

# Each line of pairs names a run and the one that it must equal. They are compared at the end.
stages() {
  local launcher=$1 ranks stage kinds=(dense sparse gru) kind run
  for ranks in "${@:2}"; do
    for stage in 0 1 2 3; do
      kind=${kinds[(ranks + stage) % 3]} run=$launcher-$ranks-$stage
      "$launcher" -n "$ranks" "${train[@]}" "${common[@]}" ${models[$kind]} -batch $((12 / ranks)) -zero $stage -out "$run" >"$run.log"
      echo "$run $kind-$ranks" >>pairs
    done
  done
}

# Muon needs whole matrices, which the ranks hold in shards.
muon() {
  "$1" -n 3 "${train[@]}" "${common[@]}" ${models[muon]} -batch 4 -zero 3 -out "$1-muon" >/dev/null
  echo "$1-muon muon-3" >>pairs
}

resuming() {
  local launcher=$1 from=$1-2-1 # which is dense
  "${train[@]}" -resume "$from" -steps 6 -zero 0 -out "$launcher-on-1" >/dev/null
  "$launcher" -n 3 "${train[@]}" -resume "$from" -steps 6 -zero 3 -out "$launcher-on-3" >/dev/null
  "$launcher" -n 4 "${train[@]}" -resume "$from" -steps 6 -zero 2 -shard-size 2 -out "$launcher-on-4" >/dev/null
  printf '%s longer\n' "$launcher"-on-{1,3,4} >>pairs
}

# disturb LAUNCHER SIGNAL PHRASE: rank 1 of 3 gets the signal. The job ends by itself, and its last save resumes.
disturb() {
  local launcher=$1 signal=$2 phrase=$3 run=$1-$2 status=0 start=$SECONDS job step
  "$launcher" -n 3 sh -c 'echo $$ >"$0.${OMPI_COMM_WORLD_RANK:-$PMI_RANK}" && exec "$@"' "$run" \
    "${train[@]}" "${common[@]}" ${models[dense]} -steps 1000000000 -zero 3 -save-interval 200ms -timeout "$4" -out "$run" >"$run.log" 2>&1 &
  job=$!
  until grep -qs '"event":"save"' "$run.log"; do
    ((SECONDS - start < limit)) && kill -0 $job || fail "$run never saved: $(tail "$run.log")"
    sleep 0.05
  done
  kill -"$signal" "$(cat "$run.1")"
  wait $job || status=$?
  ((status != 0 && SECONDS - start < limit)) || fail "$run ended with the status $status after $((SECONDS - start)) s"
  grep -qE -- "$phrase" "$run.log" || fail "$run did not say $phrase: $(tail "$run.log")"
  step=$("$BIN/train" -resume "$run" -dry-run | sed -n 's/.*resumed after step \([0-9]*\).*/\1/p')
  [[ $signal != TERM ]] || grep -q "saved after step $step;" "$run.log" || fail "$run did not save its last step"
  "${train[@]}" -resume "$run" -steps $((step + 1)) -no-save | grep '"event":"done"' >/dev/null
}

# unequal LAUNCHER FILE PHRASE: rank 1 is given that file as its data.
unequal() {
  local status=0 rank=("${train[@]}" -steps 2 -no-save -data)
  "$1" -n 1 "${rank[@]}" text.txt : -n 1 "${rank[@]}" "$2" >"$1.log" 2>&1 || status=$?
  ((status != 0 && status != 124)) && grep -q "$3" "$1.log" || fail "$1 with $2 gave the status $status: $(cat "$1.log")"
}

faults() {
  disturb "$1" TERM 'to go on: mpirun -n 3 train -resume' 1m
  disturb "$1" KILL 'signal 9|Killed|replica 1|rank 1' 1m
  disturb "$1" STOP 'replica 1|rank 1' 8s
  unequal "$1" absent.txt absent.txt
  unequal "$1" other.txt 'rank 1 has read other data'
}

# Regrowth scores each pass's gradient, so one process makes the same passes as the ranks.
for kind in "${!models[@]}"; do
  for ranks in 2 3 4; do
    "${train[@]}" "${common[@]}" ${models[$kind]} -batch $((12 / ranks)) -accum $ranks -out "$kind-$ranks" >/dev/null
  done
done
"${train[@]}" "${common[@]}" ${models[dense]} -batch 12 -steps 6 -out longer >/dev/null
tail -c 19000 text.txt >other.txt

series=()
for launcher in openmpi mpich; do
  (
    stages $launcher 2 3 4
    muon $launcher
    resuming $launcher
    faults $launcher
  ) &
  series+=($!)
done
stages tcp 2 &
series+=($!)
failed=0
for pid in "${series[@]}"; do
  wait "$pid" || failed=1
done
((failed == 0))

"$PY" - <<'END'
import json, pathlib
import numpy as np
from safetensors.numpy import load_file


def figures(run):
    lines = map(json.loads, open(f"{run}/metrics.jsonl"))
    return {(x["event"], x["step"]): [x["loss"], x.get("grad_norm", 0)] for x in lines if "loss" in x}


def weights(run):
    tensors = load_file(max(pathlib.Path(run).glob("save-*")) / "model.safetensors")
    # The keys' bias has no gradient, so Adam follows the rounding there.
    return {name: w.reshape(3, -1)[::2] if name.endswith("c_attn.bias") else w for name, w in tensors.items()}


pairs = [line.split() for line in open("pairs")]
assert len(pairs) == 36
for run, reference in pairs:
    for read in figures, weights:
        got, want = read(run), read(reference)
        assert len(got) >= 3
        for key in got:
            np.testing.assert_allclose(got[key], want[key], rtol=5e-5, atol=5e-5, err_msg=f"{run} {key}")
print(len(pairs), "runs under MPI equal one process's")
END
