#!/usr/bin/env bash
# Makes the stored files of a NEW format version: compat/testdata/make.sh v2
#
# NEVER REMAKE, EDIT OR DELETE A VERSION THAT HAS BEEN RELEASED. Its files stand for those on users' disks.
# If a test of them fails, the fault is in the code.
set -euo pipefail
cd "$(dirname "$0")"
root=$PWD/../.. made=$PWD/${1:?name the new folder, such as v2}
text=$PWD/text.txt
mkdir "$made" # fails rather than replace anything

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
(cd "$root" && go build -buildvcs=false -o "$scratch/" ./cmd/{train,ckpt,evaluate,generate})
export PATH=$scratch:$PATH GRADUS_KERNEL=portable

# The data comes from standard input, since a save records a file's absolute path. There is no dropout,
# and no regrowth in the recorded steps: a later release may draw other random numbers.
make_run() {
  mkdir "$made/$1"
  cd "$made/$1"
  shift
  local flags=(-width 8 -context 16 -seq 16 -lr 0.015 -schedule cosine -decay-steps 800 -warmup 50 -seed 7
    -weight-decay 0.05 -clip 0.7 -val-every 300 -val-batches 1 -sample-every 0 -json "$@")
  train "${flags[@]}" -steps 600 -out run <"$text" >/dev/null
  # The runs are long enough to make use of context. Only the end of their metrics is kept.
  tail -n 5 run/metrics.jsonl >"$scratch/metrics" && mv "$scratch/metrics" run/metrics.jsonl
  rm -f run/.lock run/loss.png
  # From a run that was never stopped, so the record owes nothing to the code that resumes.
  train "${flags[@]}" -steps 606 -no-save <"$text" | grep '"event":"step"' | tail -n 6 >steps.jsonl
  ckpt info run -json | sed -E 's/"path":"[^"]*",//' >info.jsonl
  evaluate -ckpt run -data - -json <"$text" >evaluate.jsonl
  generate -ckpt run -prompt The -n 12 -temperature 0 -json >generate.jsonl
}

make_run dense -data - -layers 2 -heads 2 -batch 2 -accum 2
make_run sparse -data - -layers 1 -heads 2 -density 0.5 -block 2 -regrow-every 130
make_run gru -data - -new gru -layers 2
make_run replicas -data - -layers 1 -heads 2 -batch 2 -replicas 2 -zero 3
make_run llmc -preset llmc -layers 1 -heads 2 # on the built-in stories, which a save doesn't hold

cd "$root"
go test ./compat -count=1 -run '^TestStoredModulesAndOptimizersTrainOn$' -make-in "$made"
