// Classifier tells three spirals apart: it writes a model, trains it, saves it, and predicts with a loaded copy.
package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"math"
	"math/rand/v2"
	"os"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
)

const classes = 3

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func newModel() nn.Sequential {
	gelu := nn.Func((*autograd.Var).GELU)
	return nn.Sequential{nn.NewLinear(2, 32), gelu, nn.NewLinear(32, 32), gelu, nn.Dropout{Rate: 0.05}, nn.NewLinear(32, classes)}
}

func run(ctx context.Context, out io.Writer) error {
	random := rand.New(rand.NewPCG(1, 2))
	model := newModel()
	if err := train(ctx, out, model, random); err != nil {
		return err
	}

	var file bytes.Buffer // or an *os.File
	if err := nn.Save(&file, model); err != nil {
		return err
	}
	served := newModel()
	if err := nn.Load(&file, served); err != nil {
		return err
	}

	points, labels := spirals(random, 1000)
	tape := autograd.NewTape(autograd.TapeOptions{})
	accuracy, err := tape.Predict(ctx, func() *autograd.Var {
		guesses := served.Forward(tape.Input(points)).ArgMax(-1)
		return guesses.Equal(tape.Input(labels)).Convert(tensor.Float32).Mean()
	})
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "accuracy on new points: %.1f%%\n", 100*accuracy.At())
	return err
}

func train(ctx context.Context, out io.Writer, model nn.Layer, random *rand.Rand) error {
	if err := nn.Init(model, 1); err != nil {
		return err
	}
	opt, err := optim.NewAdamW(model, optim.AdamWOptions{WeightDecay: 0.01})
	if err != nil {
		return err
	}
	schedule := optim.Schedule{Decay: optim.Cosine, Peak: 0.03, Warmup: 20, Steps: 400}
	tape := autograd.NewTape(autograd.TapeOptions{})
	for step := range schedule.Steps {
		points, labels := spirals(random, 64)
		loss, err := tape.Backward(ctx, func() *autograd.Var {
			return model.Forward(tape.Input(points)).CrossEntropy(tape.Input(labels))
		})
		if err != nil {
			return err
		}
		opt.SetRate(schedule.Rate(step))
		if err := opt.Step(); err != nil {
			return err
		}
		if step%100 == 0 {
			fmt.Fprintf(out, "step %d: loss %.3f\n", step, loss)
		}
	}
	return nil
}

// spirals draws n points [n, 2], and the number of the arm that each lies on.
func spirals(random *rand.Rand, n int) (points, labels *tensor.Tensor) {
	var xy []float32
	var arms []int32
	for range n {
		arm, radius := random.Int32N(classes), 0.1+random.Float64()
		angle := 2*math.Pi*float64(arm)/classes + 4*radius + 0.2*random.NormFloat64()
		xy = append(xy, float32(radius*math.Cos(angle)), float32(radius*math.Sin(angle)))
		arms = append(arms, arm)
	}
	return tensor.New(xy, n, 2), tensor.New(arms)
}
