#!/usr/bin/env bash
# The README's sample works in a module outside the checkout, PyTorch reads what it saves, and the examples run.
set -euo pipefail
export CGO_ENABLED=0
root=$PWD

[[ $(grep -c '^```go$' README.md) == 1 ]] || { echo "README.md must have exactly one Go block" >&2; exit 1; }
mkdir "$WORK/sample"
sed -n '/^```go$/,/^```$/{/^```/!p}' README.md >"$WORK/sample/main.go"
(
  cd "$WORK/sample"
  go mod init example.com/sample
  go mod edit -replace "github.com/gradus-ml/gradus=$root"
  go mod tidy
  [[ -z $(gofmt -l .) ]] || { echo "the README's sample is not formatted" >&2; exit 1; }
  go run . | tee output
  [[ $(<output) == '[0 1 1 0]' ]]
)

"$PY" - "$WORK/sample/xor.safetensors" <<'PYTHON'
import sys
from collections import OrderedDict

import torch
from safetensors.torch import load_file
from torch import nn

net = nn.Sequential(OrderedDict(hidden=nn.Linear(2, 16), tanh=nn.Tanh(), out=nn.Linear(16, 2)))
net.load_state_dict(load_file(sys.argv[1]))
logits = net(torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]]))
loss = nn.functional.cross_entropy(logits, torch.tensor([0, 1, 1, 0])).item()
assert loss < 0.01, f"PyTorch's loss on the saved weights is {loss}"
PYTHON

go build -o "$WORK/examples/" ./examples/...
"$WORK/examples/classifier"
"$WORK/examples/custom-op"
"$WORK/examples/llama" -steps 15
"$WORK/examples/llama" -steps 2 -warmup 1 -json | grep '^{"step_ms":[0-9.]*}$'
"$PY" examples/llama/reference.py time --steps 2 --warmup 1 | grep '^{"step_ms": [0-9.]*}$'
