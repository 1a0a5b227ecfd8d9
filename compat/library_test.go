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

// everyLayer has each layer with parameters that v1 knew. The stored files are of this model, so it must not change.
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

// withBuffers has the layers that v1 lacks. It must not change either.
type withBuffers struct {
	Image  *nn.Conv2d
	Norm   *nn.BatchNorm
	Signal *nn.Conv1d
	Offset *nn.Param
}

func newWithBuffers() *withBuffers {
	return &withBuffers{
		Image: nn.NewConv2d(1, 4, 2, 3, autograd.ConvOptions{}), Norm: nn.NewBatchNorm(4),
		Signal: nn.NewConv1d(4, 2, 2, autograd.ConvOptions{Groups: 2}), Offset: nn.NewBuffer(nn.Uniform(-1, 1), 2),
	}
}

// train gives each step's loss, and then that of a prediction, which uses the running statistics.
func (m *withBuffers) train(t *testing.T, optimizer *optim.Optimizer) (losses []float64) {
	pixels := make([]float32, 3*2*4)
	for i := range pixels {
		pixels[i] = float32(i * i % 7)
	}
	tape := autograd.NewTape(autograd.TapeOptions{})
	forward := func() *autograd.Var {
		x := m.Norm.Forward(m.Image.Forward(tape.Input(tensor.New(pixels, 3, 1, 2, 4)))).Tanh()
		logits := m.Signal.Forward(x.Reshape(3, 4, 2)).Reshape(3, 2).Add(tape.Use(m.Offset))
		return logits.CrossEntropy(tape.Input(tensor.New([]int32{0, 1, 1}, 3)))
	}
	for range 5 {
		loss, err := tape.Backward(t.Context(), forward)
		check(t, err)
		check(t, optimizer.Step())
		predicted, err := tape.Predict(t.Context(), forward)
		check(t, err)
		losses = append(losses, loss, tensor.Values[float64](predicted)[0])
	}
	return losses
}

type trainable interface {
	train(*testing.T, *optim.Optimizer) []float64
}

// libraryCases make the module and the optimizer of each stored folder.
var libraryCases = map[string]func(*testing.T) (trainable, *optim.Optimizer, error){
	"v1/adamw": func(t *testing.T) (trainable, *optim.Optimizer, error) {
		m := newEveryLayer(t)
		optimizer, err := optim.NewAdamW(m, optim.AdamWOptions{Rate: 0.02})
		return m, optimizer, err
	},
	"v1/sgd": func(t *testing.T) (trainable, *optim.Optimizer, error) {
		m := newEveryLayer(t)
		optimizer, err := optim.NewSGD(m, optim.SGDOptions{Rate: 0.05, Momentum: 0.9})
		return m, optimizer, err
	},
	"v2/muon": func(t *testing.T) (trainable, *optim.Optimizer, error) {
		m := newEveryLayer(t)
		inAttention := func(p nn.NamedParam) bool { return strings.HasPrefix(p.Name, "attention.") }
		optimizer, err := optim.NewMuon(m, optim.MuonOptions{AdamWOptions: optim.AdamWOptions{Rate: 0.02}, Momentum: 0.9, Match: inAttention})
		return m, optimizer, err
	},
	"v2/buffers": func(*testing.T) (trainable, *optim.Optimizer, error) {
		m := newWithBuffers()
		optimizer, err := optim.NewSGD(m, optim.SGDOptions{Rate: 0.05, Momentum: 0.9})
		return m, optimizer, err
	},
}

func TestStoredModulesAndOptimizersTrainOn(t *testing.T) {
	for name, build := range libraryCases {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join("testdata", name)
			if *makeIn != "" && filepath.Base(*makeIn) == filepath.Dir(name) {
				model, optimizer, err := build(t)
				check(t, err)
				makeLibraryFiles(t, dir, model, optimizer)
			}
			model, optimizer, err := build(t)
			check(t, err)
			check(t, nn.Load(strings.NewReader(readFile(t, dir, "module.safetensors")), model))
			check(t, optimizer.Load(strings.NewReader(readFile(t, dir, "optimizer.safetensors"))))
			got, want := model.train(t, optimizer), parse[[]float64](t, readFile(t, dir, "losses.json"))
			if !slices.EqualFunc(got, want, near) {
				t.Errorf("the losses are %v, and were recorded as %v", got, want)
			}
		})
	}
}

// makeLibraryFiles saves in the midst of training, and records how that training went on.
func makeLibraryFiles(t *testing.T, dir string, model trainable, optimizer *optim.Optimizer) {
	check(t, os.Mkdir(dir, 0o777)) // fails rather than replace anything
	write := func(name string, contents func(io.Writer) error) {
		file, err := os.Create(filepath.Join(dir, name))
		check(t, err)
		check(t, contents(file))
		check(t, file.Close())
	}
	check(t, nn.Init(model, 1))
	model.train(t, optimizer)
	write("module.safetensors", func(w io.Writer) error { return nn.Save(w, model) })
	write("optimizer.safetensors", optimizer.Save)
	write("losses.json", func(w io.Writer) error { return json.NewEncoder(w).Encode(model.train(t, optimizer)) })
}
