// Custom-op adds an operation with a backward of its own, checks its gradient, and learns through it.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"math"
	"os"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
)

// Atan is the arctangent of each element. Models run its float32 rule, and the gradient checker the float64 one.
var Atan = autograd.Op{Name: "Atan", Float32: atan[float32](), Float64: atan[float64]()}

func atan[T autograd.Float]() autograd.Rule[T] {
	return autograd.Rule[T]{
		Forward: func(c *autograd.Call[T]) {
			y := c.NewOutput(c.Shape(0)...)
			for i, x := range c.Input(0) {
				y[i] = T(math.Atan(float64(x)))
			}
		},
		Backward: func(c *autograd.Call[T]) {
			dx, dy := c.InputGrad(0), c.OutputGrad()
			for i, x := range c.Input(0) {
				dx[i] = dy[i] / (1 + x*x)
			}
		},
	}
}

func main() {
	if err := run(context.Background(), os.Stdout, Atan); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, op autograd.Op) error {
	probe := autograd.ParamOf(tensor.New([]float64{-3, -0.5, 0, 0.1, 2, 7}, 2, 3))
	err := autograd.CheckGradients(ctx, func(tape *autograd.Tape) *autograd.Var { return op.Apply(tape.Use(probe)) }, probe)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "the gradient agrees with finite differences")

	// Find the slopes of lines at 30°, 45° and −60°.
	angles := tensor.New([]float32{math.Pi / 6, math.Pi / 4, -math.Pi / 3})
	slopes := autograd.ParamOf(tensor.Zeros(tensor.Float32, 3))
	opt, err := optim.NewSGD(slopes, optim.SGDOptions{Rate: 1, Momentum: 0.7})
	if err != nil {
		return err
	}
	tape := autograd.NewTape(autograd.TapeOptions{})
	loss := func() *autograd.Var { return op.Apply(tape.Use(slopes)).MeanSquaredError(tape.Input(angles)) }
	for range 100 {
		if _, err := tape.Backward(ctx, loss); err != nil {
			return err
		}
		if err := opt.Step(); err != nil {
			return err
		}
	}
	found, err := slopes.Value()
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "slopes: %.3f\n", tensor.Values[float32](found))
	return err
}
