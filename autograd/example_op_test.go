package autograd_test

import (
	"context"
	"fmt"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/tensor"
)

func softsignRule[T autograd.Float]() autograd.Rule[T] {
	return autograd.Rule[T]{
		Forward: func(c *autograd.Call[T]) {
			y := c.NewOutput(c.Shape(0)...)
			for i, x := range c.Input(0) {
				y[i] = x / (1 + max(x, -x))
			}
		},
		Backward: func(c *autograd.Call[T]) {
			dx, dy := c.InputGrad(0), c.OutputGrad()
			for i, x := range c.Input(0) {
				dx[i] = dy[i] / ((1 + max(x, -x)) * (1 + max(x, -x)))
			}
		},
	}
}

var softsign = autograd.Op{Name: "Softsign", Float32: softsignRule[float32](), Float64: softsignRule[float64]()}

func ExampleOp() {
	ctx := context.Background()
	x := autograd.ParamOf(tensor.New([]float64{-3, 0.25, 1}))
	fmt.Println(autograd.CheckGradients(ctx, func(tape *autograd.Tape) *autograd.Var {
		return softsign.Apply(tape.Use(x))
	}, x))

	tape := autograd.NewTape(autograd.TapeOptions{})
	fmt.Println(tape.Predict(ctx, func() *autograd.Var { return softsign.Apply(tape.Use(x)) }))
	// Output:
	// <nil>
	// float64[3] [-0.75   0.2   0.5] <nil>
}
