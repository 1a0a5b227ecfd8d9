package compat_test

import (
	"encoding/json"
	"flag"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/model/gru"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/sparse"
	"github.com/gradus-ml/gradus/tensor"
)

var makeIn = flag.String("make-in", "", "write the library's files in this new `folder`; testdata/make.sh sets it")

// everyLayer has each layer with parameters. The stored files are of this model, so it must not change.
type everyLayer struct {
	Embed     *nn.Embedding
	Norm      *nn.LayerNorm
	Attention *nn.MultiHeadAttention
	Recurrent *gru.Stack `nn:"rnn"`
	Tail      nn.Sequential
}

func newEveryLayer(t *testing.T) *everyLayer {
	stack, err := gru.NewStack(4, 2, gru.StackOptions{Cell: gru.Options{ResetAfter: true}, Bidirectional: true, BatchFirst: true})
	check(t, err)
	thin, err := sparse.NewLinear(4, 8, sparse.LinearOptions{Density: 0.5, Block: sparse.Block{Rows: 2, Cols: 2}, Headroom: 0.5})
	check(t, err)
	return &everyLayer{
		Embed: nn.NewEmbedding(7, 4), Norm: nn.NewLayerNorm(4), Attention: nn.NewMultiHeadAttention(4, 2),
		Recurrent: stack, Tail: nn.Sequential{nn.NewRMSNorm(4), thin, nn.NewLinear(8, 7)},
	}
}

// train returns the losses of a few steps on one batch.
func (m *everyLayer) train(t *testing.T, optimizer *optim.Optimizer) (losses []float64) {
	ids, targets := tensor.New([]int32{0, 1, 2, 3, 4, 5, 6, 2}, 2, 4), tensor.New([]int32{3, 1, 4, 1, 5, 0, 2, 6}, 2, 4)
	tape := autograd.NewTape(autograd.TapeOptions{})
	for range 5 {
		loss, err := tape.Backward(t.Context(), func() *autograd.Var {
			x := m.Embed.Forward(tape.Input(ids))
			x = x.Add(m.Attention.Forward(m.Norm.Forward(x)))
			return m.Tail.Forward(m.Recurrent.Forward(x)).CrossEntropy(tape.Input(targets))
		})
		check(t, err)
		check(t, optimizer.Step())
		losses = append(losses, loss)
	}
	return losses
}

var optimizers = map[string]func(module any) (*optim.Optimizer, error){
	"adamw": func(module any) (*optim.Optimizer, error) {
		return optim.NewAdamW(module, optim.AdamWOptions{Rate: 0.02})
	},
	"sgd": func(module any) (*optim.Optimizer, error) {
		return optim.NewSGD(module, optim.SGDOptions{Rate: 0.05, Momentum: 0.9})
	},
}

func TestStoredModulesAndOptimizersTrainOn(t *testing.T) {
	for name, newOptimizer := range optimizers {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join("testdata", "v1", name)
			if *makeIn != "" {
				dir = filepath.Join(*makeIn, name)
				makeLibraryFiles(t, dir, newOptimizer)
			}
			model := newEveryLayer(t)
			check(t, nn.Load(strings.NewReader(readFile(t, dir, "module.safetensors")), model))
			optimizer, err := newOptimizer(model)
			check(t, err)
			check(t, optimizer.Load(strings.NewReader(readFile(t, dir, "optimizer.safetensors"))))
			got, want := model.train(t, optimizer), parse[[]float64](t, readFile(t, dir, "losses.json"))
			if !slices.EqualFunc(got, want, near) {
				t.Errorf("the losses are %v, and were recorded as %v", got, want)
			}
		})
	}
}

// makeLibraryFiles saves in the midst of training, and records how that training went on.
func makeLibraryFiles(t *testing.T, dir string, newOptimizer func(any) (*optim.Optimizer, error)) {
	check(t, os.Mkdir(dir, 0o777)) // fails rather than replace anything
	write := func(name string, contents func(io.Writer) error) {
		file, err := os.Create(filepath.Join(dir, name))
		check(t, err)
		check(t, contents(file))
		check(t, file.Close())
	}
	model := newEveryLayer(t)
	check(t, nn.Init(model, 1))
	optimizer, err := newOptimizer(model)
	check(t, err)
	model.train(t, optimizer)
	write("module.safetensors", func(w io.Writer) error { return nn.Save(w, model) })
	write("optimizer.safetensors", optimizer.Save)
	write("losses.json", func(w io.Writer) error { return json.NewEncoder(w).Encode(model.train(t, optimizer)) })
}
