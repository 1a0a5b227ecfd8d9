package data_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/device"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/model/llama"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
	"github.com/gradus-ml/gradus/tokenizer"
	"github.com/gradus-ml/gradus/trainer"
)

const rowLength = 64

// apart has a row for each example, with no segments.
type apart []data.Example

func (a apart) Targets(first int64, n int) (count int64) {
	for _, e := range a[first:][:n] {
		for _, trained := range e.Trained {
			if trained {
				count++
			}
		}
	}
	return count
}

func (a apart) Batch(first int64, n int) (inputs, targets *tensor.Tensor, err error) {
	x, y := make([]int32, n*rowLength), slices.Repeat([]int32{autograd.IgnoredTarget}, n*rowLength)
	for i, e := range a[first:][:n] {
		for j := range len(e.IDs) - 1 {
			x[i*rowLength+j] = e.IDs[j]
			if e.Trained[j+1] {
				y[i*rowLength+j] = e.IDs[j+1]
			}
		}
	}
	return tensor.New(x, n, rowLength), tensor.New(y, n, rowLength), nil
}

type languageModel interface {
	BatchLoss(*autograd.Tape, nn.Batch) *autograd.Var
}

// oneUpdate returns the targets, loss and gradient norm of one update, and then the weights, which have moved by their gradients.
func oneUpdate(ctx context.Context, model languageModel, options trainer.Options, replica *device.Replica) (figures []float64, err error) {
	if replica != nil {
		options.Placement, err = device.Place(model, device.PlaceOptions{Replica: replica})
	}
	if err := errors.Join(err, nn.Init(model, 4)); err != nil {
		return nil, err
	}
	optimizer, err := optim.NewSGD(model, optim.SGDOptions{Rate: 1})
	if err != nil {
		return nil, err
	}
	options.Steps, options.BatchLoss = 1, model.BatchLoss
	options.Report = func(e trainer.Event) { figures = append(figures, float64(e.Targets), e.Loss, e.GradNorm) }
	if err := trainer.Train(ctx, model, nil, optimizer, options); err != nil {
		return nil, err
	}
	for _, p := range nn.Parameters(model) {
		value, err := p.Value()
		if err != nil {
			return nil, err
		}
		figures = append(figures, tensor.Values[float64](value)...)
	}
	return figures, nil
}

func TestPackedExamplesTrainAsRowsOfTheirOwn(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	// The rows get 1, 3 and 50 targets, the last from three examples, and a fourth row is all padding.
	const text = "the quick brown fox jumps over the lazy dog, and then it naps in the sun"
	var lines strings.Builder
	for i, sizes := range [][2]int{{64, 0}, {61, 2}, {4, 20}, {5, 17}, {3, 10}} {
		fmt.Fprintf(&lines, `{"prompt": %q, "completion": "%s<|endoftext|>"}`+"\n", text[i:][:sizes[0]], text[2*i:][:sizes[1]])
	}
	_, examples, err := data.OpenAny(t.Context(), []string{"-"}, data.Options{Tokenizer: tokenizer.Bytes(), Stdin: strings.NewReader(lines.String())}, data.ChatOptions{})
	check(err)
	rows, err := examples.InOrder(rowLength)
	check(err)
	counts := []int64{rows.Targets(0, 1), rows.Targets(1, 1), rows.Targets(2, 1), rows.Targets(3, 1)}
	if slices.Sort(counts); !slices.Equal(counts, []int64{0, 1, 3, 50}) {
		t.Fatalf("the rows have %v targets", counts)
	}
	separate := make(apart, examples.Len())
	for i := range separate {
		separate[i], err = examples.At(i)
		check(err)
	}

	for name, newModel := range map[string]func() (languageModel, error){
		"gpt2": func() (languageModel, error) {
			return gpt2.New(gpt2.Config{Layers: 1, Heads: 2, Width: 8, Vocab: 256, Context: rowLength})
		},
		"llama": func() (languageModel, error) {
			return llama.New(llama.Config{Layers: 1, Heads: 2, Width: 8, MLPWidth: 8, Vocab: 256, Context: rowLength})
		},
	} {
		update := func(options trainer.Options, replica *device.Replica) ([]float64, error) {
			model, err := newModel()
			if err != nil {
				return nil, err
			}
			return oneUpdate(t.Context(), model, options, replica)
		}
		want, err := update(trainer.Options{Rows: separate, Batch: len(separate)}, nil)
		check(err)
		for _, c := range []struct{ batch, accum, replicas int }{{4, 1, 1}, {1, 4, 1}, {1, 2, 2}, {1, 1, 4}} {
			check(device.Run(t.Context(), c.replicas, device.RunOptions{}, func(_ context.Context, r *device.Replica) error {
				got, err := update(trainer.Options{Rows: rows, Batch: c.batch, Accum: c.accum}, r)
				// Only the first replica reports.
				if err == nil && r.Index() == 0 && !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) <= 1e-5*(1+math.Abs(b)) }) {
					t.Errorf("%s, %+v: the weights differ, or the targets, loss and norm: got %v, want %v", name, c, got[:3], want[:3])
				}
				return err
			}))
		}
	}
}
