#!/usr/bin/env bash
# The code in README.md, docs/library.md and docs/weights.md works in a module outside the checkout, PyTorch reads what it saves,
# and the examples run. The real ResNet-18 gives PyTorch's logits and gradients, and learns.
set -euo pipefail
export CGO_ENABLED=0
root=$PWD

[[ $(grep -c '^```go$' README.md) == 1 ]] || { echo "README.md must have exactly one Go block" >&2; exit 1; }
go_blocks() { sed -n '/^```go$/,/^```$/{/^```/!p}' "$1"; }
mkdir -p "$WORK/sample/guide" "$WORK/sample/weights"
go_blocks README.md >"$WORK/sample/main.go"
cat - <(go_blocks docs/library.md) >"$WORK/sample/guide/main.go" <<'GO'
package main

import (
	"context"
	"fmt"
	"io"
	"iter"
	"os"
	"time"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/generator"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
	"github.com/gradus-ml/gradus/trainer"
)

func main() {
	ctx, model, ids := context.Background(), NewLM(7, 32), []int32{3, 1, 4, 1, 5, 6}
	must(0, train(ctx, model, func(yield func(x, y *tensor.Tensor) bool) {
		for i := 0; i < 300 && yield(tensor.New(ids[:5], 1, 5), tensor.New(ids[1:], 1, 5)); i++ {
		}
	}))
	fmt.Println(must(predict(ctx, model, ids[:5])))
	must(0, nn.Save(must(os.Create("lm.safetensors")), model))
	rows := must(data.FromTokens(ids).Shuffled(2, 1))
	for _, resume := range []bool{false, true} {
		must(0, run(ctx, model, must(optim.NewAdamW(model, optim.AdamWOptions{})), rows, resume))
	}
}

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}
GO
cat - <(go_blocks docs/weights.md) >"$WORK/sample/weights/main.go" <<'GO'
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/gradus-ml/gradus/checkpoint"
	"github.com/gradus-ml/gradus/model/llama"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/safetensors"
	"github.com/gradus-ml/gradus/tokenizer"
)

func main() {
	file, err := safetensors.Open(os.Args[1])
	if err != nil {
		panic(err)
	}
	fc := nn.NewLinear(2, 3)
	body := map[string]any{
		"bert.embeddings.weight": nn.NewParam(nn.Constant(0), 4, 2), "bert.embeddings.position_ids": nn.NewParam(nn.Constant(0), 1, 4),
		"bert.norm.gamma": nn.NewParam(nn.Constant(0), 2), "bert.norm.beta": nn.NewParam(nn.Constant(0), 2),
		"bert.num_batches_tracked": nn.NewParam(nn.Constant(0)), "fc": fc,
	}
	untrained := func(*llama.Model, *tokenizer.Tokenizer) error { return nil }
	err = errors.Join(list(os.Args[1]), loadEncoder(file, map[string]any{"norm": nn.NewLayerNorm(2)}), loadBody(file, body, fc),
		addTokens(context.Background(), os.Args[2], "grown", untrained))
	if err != nil {
		panic(err)
	}
}
GO
(
  cd "$WORK/sample"
  go mod init example.com/sample
  go mod edit -replace "github.com/gradus-ml/gradus=$root"
  go mod tidy
  [[ -z $(gofmt -l main.go) ]] || { echo "the README's sample is not formatted" >&2; exit 1; }
  go run . | tee output
  [[ $(<output) == '[0 1 1 0]' ]]
  go run ./guide | tail -n 1 | tee output
  [[ $(<output) == '[1 4 1 5 6]' ]]
  go run ./weights "$root/safetensors/testdata/published.safetensors" "$root/internal/store/modelfile/testdata/chat"
  grep -q '</tool>' grown/tokenizer.json
)

"$PY" - "$WORK/sample/xor.safetensors" "$WORK/sample/lm.safetensors" <<'PYTHON'
import sys
from collections import OrderedDict

import torch
from safetensors.torch import load_file, load_model
from torch import nn

net = nn.Sequential(OrderedDict(hidden=nn.Linear(2, 16), tanh=nn.Tanh(), out=nn.Linear(16, 2)))
net.load_state_dict(load_file(sys.argv[1]))
logits = net(torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]]))
loss = nn.functional.cross_entropy(logits, torch.tensor([0, 1, 1, 0])).item()
assert loss < 0.01, f"PyTorch's loss on the saved weights is {loss}"

# The guide's model has attention, a list of blocks and a tied weight.
lm = nn.Module()
lm.embed, lm.head, lm.gain = nn.Embedding(7, 32), nn.Linear(32, 7), nn.Parameter(torch.zeros(32))
lm.head.weight = lm.embed.weight
lm.blocks = nn.ModuleList(nn.ModuleDict(dict(norm=nn.LayerNorm(32), attn=nn.MultiheadAttention(32, 4))) for _ in "12")
load_model(lm, sys.argv[2])
x = lm.embed(torch.tensor([3, 1, 4, 1, 5]))
for block in lm.blocks:
    x = x + block.attn(*[block.norm(x)] * 3, attn_mask=torch.ones(5, 5, dtype=torch.bool).triu(1))[0]
loss = nn.functional.cross_entropy(lm.head(x * lm.gain), torch.tensor([1, 4, 1, 5, 6])).item()
assert loss < 0.05, f"PyTorch's loss on the guide's model is {loss}"
PYTHON

go build -o "$WORK/examples/" ./examples/...
"$WORK/examples/classifier"
"$WORK/examples/custom-op"
"$WORK/examples/llama" -steps 15
"$WORK/examples/llama" -steps 2 -warmup 1 -json | grep '^{"step_ms":[0-9.]*}$'
"$PY" examples/llama/reference.py time --steps 2 --warmup 1 | grep '^{"step_ms": [0-9.]*}$'

"$PY" examples/resnet/reference.py "$WORK"
go test ./examples/resnet -count=1 -v -run PyTorch -reference "$WORK"
"$WORK/examples/resnet" -weights "$WORK/model.safetensors" -size 64 -steps 20 | tee "$WORK/output"
grep -Eq '^(5[6-9]|6[0-4]) of 64 new images are right' "$WORK/output"
