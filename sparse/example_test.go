package sparse_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/sparse"
	"github.com/gradus-ml/gradus/tensor"
)

func ExampleNewLinear() {
	layer, err := sparse.NewLinear(768, 3072, sparse.LinearOptions{Density: 0.1, Block: sparse.Block{Rows: 16, Cols: 16}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(nn.Count(layer), "weights instead of", nn.Count(nn.NewLinear(768, 3072)))
	// Output: 239104 weights instead of 2362368
}

func ExamplePrune() {
	m, err := sparse.Prune(sparse.Shape{Outputs: 2, Inputs: 3}, []float32{1, -7, 2, 5, 0, 6}, 0.5)
	if err != nil {
		log.Fatal(err)
	}
	csr := m.CSR()
	fmt.Println(csr.Values, csr.Columns, csr.Offsets)
	// Output: [-7 5 6] [1 0 2] [0 1 3]
}

// The classifier starts with weights on the wrong inputs, and RigL moves them.
func ExampleRigL() {
	layer, err := sparse.NewLinear(4, 2, sparse.LinearOptions{Density: 0.5})
	if err != nil {
		log.Fatal(err)
	}
	if err := nn.Init(layer, 1); err != nil {
		log.Fatal(err)
	}
	if err := layer.SetDense([]float32{1, 1, 0, 0, 1, 1, 0, 0}); err != nil {
		log.Fatal(err)
	}
	opt, err := optim.NewAdamW(layer, optim.AdamWOptions{Rate: 0.1})
	if err != nil {
		log.Fatal(err)
	}
	rigl, err := sparse.NewRigL(layer, sparse.RigLOptions{Until: 75, Every: 10, Fraction: 0.6})
	if err != nil {
		log.Fatal(err)
	}
	x, labels := tensor.New([]float32{0, 0, 0, 1, 0, 0, 0, -1}, 2, 4), tensor.New([]int32{0, 1}, 2)
	tape := autograd.NewTape(autograd.TapeOptions{})
	for step := 1; step <= 100; step++ {
		rigl.BeginStep(step)
		loss, err := tape.Backward(context.Background(), func() *autograd.Var {
			return layer.Forward(tape.Input(x)).CrossEntropy(tape.Input(labels))
		})
		if err != nil {
			log.Fatal(err)
		}
		if err := opt.Step(); err != nil {
			log.Fatal(err)
		}
		if _, err := rigl.EndStep(); err != nil {
			log.Fatal(err)
		}
		if step == 10 || step == 100 {
			fmt.Printf("step %d: loss %.1f\n", step, loss)
		}
	}
	// Output:
	// step 10: loss 0.7
	// step 100: loss 0.0
}

func ExampleWeights() {
	shape := sparse.Shape{Outputs: 4, Inputs: 4, Block: sparse.Block{Rows: 2, Cols: 2}}
	m, err := sparse.FromCSR(sparse.CSR{
		Shape: shape, Values: []float32{1, 2, 3, 4, 5, 6, 7, 8}, Columns: []int32{2, 0}, Offsets: []int32{0, 4, 8},
	})
	if err != nil {
		log.Fatal(err)
	}
	plan, err := sparse.NewPlan(sparse.Problem{Shape: shape, Batch: 1, Density: 0.5}, sparse.PlanOptions{WeightGradient: true})
	if err != nil {
		log.Fatal(err)
	}
	weights, err := sparse.NewWeights[float32](plan, m)
	if err != nil {
		log.Fatal(err)
	}
	y, dw := make([]float32, 4), make([]float32, 8)
	pass, err := weights.Forward(y, []float32{1, 2, 3, 4})
	if err != nil {
		log.Fatal(err)
	}
	if err := pass.WeightGradient(dw, []float32{1, 0, -1, 2}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(y, dw)
	// Output: [11 25 17 23] [3 4 0 0 -1 -2 2 4]
}
