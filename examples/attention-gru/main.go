// Attention-gru trains an attention GRU on sequences of different lengths.
//
// Each sequence is a list of digits, of which one is marked, and the task is to name that digit.
// A small layer scores each step, and the GRU overwrites its state as far as the score says.
// Nothing tells the layer which step matters: it learns that through the scores' gradient.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/model/gru"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
)

const (
	digits  = 10 // Id d is a digit, and digits+d is the same digit marked.
	longest = 24
	width   = 16
	rows    = 32
	steps   = 200
)

// Reader names the marked digit.
type Reader struct {
	Embed *nn.Embedding
	Score *nn.Linear
	GRU   *gru.Layer
	Head  *nn.Linear
}

func newReader() (*Reader, error) {
	layer, err := gru.NewLayer(width, width, gru.Options{ResetAfter: true})
	if err != nil {
		return nil, err
	}
	layer.BatchFirst = true
	m := &Reader{Embed: nn.NewEmbedding(2*digits, width), Score: nn.NewLinear(width, 1), GRU: layer, Head: nn.NewLinear(width, digits)}
	return m, nn.Init(m, 1)
}

// Scores maps ids [rows, steps] to a score from 0 to 1 for each.
func (m *Reader) Scores(ids *autograd.Var) *autograd.Var {
	return m.Score.Forward(m.Embed.Forward(ids)).Sigmoid().Squeeze(2)
}

// Forward maps ids [rows, steps] and lengths [rows] to logits [rows, digits].
func (m *Reader) Forward(ids, lengths *autograd.Var) *autograd.Var {
	return m.Head.Forward(m.GRU.Last(m.Embed.Forward(ids), gru.Inputs{Scores: m.Scores(ids), Lengths: lengths}))
}

type batch struct{ ids, lengths, answers *tensor.Tensor }

func newBatch(random *rand.Rand, rows int) batch {
	ids, lengths, answers := make([]int32, rows*longest), make([]int32, rows), make([]int32, rows)
	for i := range rows {
		lengths[i], answers[i] = 1+random.Int32N(longest), random.Int32N(digits)
		row := ids[i*longest:][:lengths[i]] // The GRU never reads the rest.
		for t := range row {
			row[t] = random.Int32N(digits)
		}
		row[random.IntN(len(row))] = digits + answers[i]
	}
	return batch{tensor.New(ids, rows, longest), tensor.New(lengths), tensor.New(answers)}
}

func train(ctx context.Context, model *Reader, out io.Writer) error {
	optimizer, err := optim.NewAdamW(model, optim.AdamWOptions{Rate: 0.02, MaxNorm: 1})
	if err != nil {
		return err
	}
	tape, random := autograd.NewTape(autograd.TapeOptions{}), rand.New(rand.NewPCG(1, 1))
	for step := 1; step <= steps; step++ {
		b := newBatch(random, rows)
		loss, err := tape.Backward(ctx, func() *autograd.Var {
			return model.Forward(tape.Input(b.ids), tape.Input(b.lengths)).CrossEntropy(tape.Input(b.answers))
		})
		if err != nil {
			return err
		}
		if err := optimizer.Step(); err != nil {
			return err
		}
		if step == 1 || step%50 == 0 {
			fmt.Fprintf(out, "step %3d  loss %.4f\n", step, loss)
		}
	}
	return nil
}

// outcome is measured on new sequences.
type outcome struct{ accuracy, markedScore, plainScore float64 }

func run(ctx context.Context, out io.Writer) (outcome, error) {
	model, err := newReader()
	if err != nil {
		return outcome{}, err
	}
	if err := train(ctx, model, out); err != nil {
		return outcome{}, err
	}
	tape, b := autograd.NewTape(autograd.TapeOptions{}), newBatch(rand.New(rand.NewPCG(2, 2)), 500)
	means, err := tape.Predict(ctx, func() *autograd.Var {
		right := model.Forward(tape.Input(b.ids), tape.Input(b.lengths)).ArgMax(1).Equal(tape.Input(b.answers))
		plain := tape.Input(b.answers).Unsqueeze(0)
		marked := plain.Add(plain.Constant(digits))
		return autograd.Stack(0, right.Convert(tensor.Float32).Mean(), model.Scores(marked).Mean(), model.Scores(plain).Mean())
	})
	if err != nil {
		return outcome{}, err
	}
	return outcome{means.At(0), means.At(1), means.At(2)}, nil
}

func main() {
	o, err := run(context.Background(), os.Stdout)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("accuracy %.1f%% on new sequences\n", 100*o.accuracy)
	fmt.Printf("mean score %.3f for a marked digit, %.3f for the others\n", o.markedScore, o.plainScore)
}
