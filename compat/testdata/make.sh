#!/usr/bin/env bash
# Made the folder v2, on Linux. For a later one, add its runs below and give its name: compat/testdata/make.sh v3
# The script that made v1 is in that folder's commit.
#
# NEVER REMAKE, EDIT OR DELETE A VERSION THAT HAS BEEN RELEASED. Its files stand for those on users' disks.
# If a test of them fails, the fault is in the code.
set -euo pipefail
cd "$(dirname "$0")"
root=$PWD/../.. made=$PWD/${1:?name the new folder, such as v3}
text=$PWD/text.txt template=$PWD/template.jinja
mkdir "$made" # fails rather than replace anything

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
(cd "$root" && go build -buildvcs=false -o "$scratch/" ./cmd/{train,ckpt,evaluate,generate,tokenize})
export PATH=$scratch:$PATH GRADUS_KERNEL=portable

# A save records absolute paths. With this name for the current folder, they say nothing of the machine.
anonymous() { env PWD=/proc/self/cwd "$@"; }
enter() { mkdir "$made/$1" && cd "$made/$1"; }
record() { anonymous "${@:2}" -json <"$input" | sed -E 's/"path":"[^"]*",//' >"$1.jsonl"; }

# The flags leave nothing to train's defaults. There is no dropout: a later release may draw other random numbers.
make_run() {
  local flags=(-batch 4 -seq 16 -lr 0.015 -lr-floor 0.1 -schedule linear -decay-steps 800 -warmup 50 -seed 7 -precision float32
    -weight-decay 0.05 -clip 0.7 -val-share 0.2 -val-every 100 -val-batches -1 -sample-every 0 -json "$@")
  anonymous train "${flags[@]}" -steps 600 -out run <"$input" >/dev/null
  # The runs are long enough to make use of context. Only the end of their metrics is kept.
  tail -n 5 run/metrics.jsonl >"$scratch/metrics" && mv "$scratch/metrics" run/metrics.jsonl
  rm -f run/{.lock,loss.png,events.out.*}
  # From a run that was never stopped, so the record owes nothing to the code that resumes.
  train "${flags[@]}" -steps 606 -no-save <"$input" | grep '"event":"step"' | tail -n 6 >steps.jsonl
  record info ckpt info run
  record evaluate evaluate -ckpt run -data -
  record generate generate -ckpt run -prompt The -n 12 -temperature 0
  record held-out evaluate -ckpt run
  record best evaluate -ckpt run/best
}
sizes=(-layers 1 -heads 2 -width 8 -context 16)
input=$text

enter llama
make_run -data - -new llama "${sizes[@]}" -optimizer muon

enter mixed # wide enough for its products to be rounded
make_run -data - -new tiny "${sizes[@]}" -width 32 -optimizer muon -precision mixed

enter tokenizer
tokenize -learn 288 -o "$scratch/learned" - <"$text"
tokenize -tokenizer "$scratch/learned" -o tokens.bin - <"$text"
make_run -data tokens.bin -tokenizer "$scratch/learned" -new tiny "${sizes[@]}" -optimizer adamw

enter lora
cp -R ../llama/run base
make_run -data - -ckpt base -lora 2 -lora-alpha 3 -lora-targets q_proj,down_proj -optimizer adamw

# Each line of the text gives a conversation: its first word is answered with the next two.
enter chat
awk '{ printf "{\"messages\":[{\"role\":\"user\",\"content\":\"%s\"},{\"role\":\"assistant\",\"content\":\"%s %s\"}]}\n", $1, $2, $3 }' "$text" >input.txt
input=$PWD/input.txt
cp "$template" .
make_run -data - -ckpt ../tokenizer/run -chat-template template.jinja -optimizer adamw
rm template.jinja # The save must have it.

cd "$root"
go test ./compat -count=1 -run '^TestStoredModulesAndOptimizersTrainOn$' -make-in "$made"
if grep -rlF -e "$scratch" -e "$(pwd -P)" "$made"; then
  echo "these files have a path of this machine" >&2
  exit 1
fi
