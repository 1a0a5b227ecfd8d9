package autograd_test

import (
	"context"
	"fmt"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/tensor"
)

func Example() {
	weight := autograd.ParamOf(tensor.New([]float32{1, -1}))
	x := tensor.New([]float32{1, 2, 3, 5}, 2, 2)
	y := tensor.New([]float32{0, 1})

	tape := autograd.NewTape(autograd.TapeOptions{})
	loss, err := tape.Backward(context.Background(), func() *autograd.Var {
		return tape.Input(x).MatMul(tape.Use(weight)).MeanSquaredError(tape.Input(y))
	})
	fmt.Println(loss, err)
	fmt.Println(weight.Grad())
	// Output:
	// 5 <nil>
	// float32[2] [-10 -17] <nil>
}

func ExampleTape_Predict() {
	tape := autograd.NewTape(autograd.TapeOptions{})
	scores := tensor.New([]float32{1, 5, 2, 7, 0, 3}, 2, 3)

	// A fault comes back as an error, and the next call works.
	_, err := tape.Predict(context.Background(), func() *autograd.Var {
		return tape.Input(scores).Add(tape.Input(tensor.Zeros(tensor.Float32, 2)))
	})
	fmt.Println(err)
	fmt.Println(tape.Predict(context.Background(), func() *autograd.Var { return tape.Input(scores).ArgMax(-1) }))
	// Output:
	// Add of [2 3] and [2]: the shapes don't broadcast: counted from the last axis, sizes must be equal or 1
	// int32[2] [1 0] <nil>
}

func ExampleVar_Recompute() {
	weight, runs := autograd.ParamOf(tensor.Scalar[float32](3)), 0
	tape := autograd.NewTape(autograd.TapeOptions{})
	_, err := tape.Backward(context.Background(), func() *autograd.Var {
		return tape.Use(weight).Recompute(func(x *autograd.Var) *autograd.Var {
			runs++
			return x.Mul(x).Mul(x)
		})
	})
	fmt.Println(runs, err)
	fmt.Println(weight.Grad())
	// Output:
	// 2 <nil>
	// float32[] 27 <nil>
}

func ExampleProfile() {
	profile := autograd.NewProfile(autograd.ProfileOptions{})
	tape := autograd.NewTape(autograd.TapeOptions{Profile: profile})
	_, err := tape.Predict(context.Background(), func() *autograd.Var {
		x := tape.Input(tensor.Zeros(tensor.Float32, 10, 10))
		return x.MatMul(x).MatMul(x)
	})
	for _, row := range profile.ByOperation(autograd.Forward) { // Or print the profile, for the whole table.
		fmt.Println(row.Name, row.Calls, row.FLOPs)
	}
	fmt.Println(profile.PeakBytes(), err)
	// Output:
	// MatMul 2 4000
	// 800 <nil>
}
