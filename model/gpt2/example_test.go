package gpt2_test

import (
	"context"
	"fmt"
	"log"
	"slices"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
)

// Teach a small model one sequence, and have it continue from the first token.
func Example() {
	ctx := context.Background()
	model, err := gpt2.New(gpt2.Config{Layers: 2, Heads: 2, Width: 32, Vocab: 10, Context: 8})
	if err != nil {
		log.Fatal(err)
	}
	if err := nn.Init(model, 1); err != nil {
		log.Fatal(err)
	}
	opt, err := optim.NewAdamW(model, optim.AdamWOptions{Rate: 0.005})
	if err != nil {
		log.Fatal(err)
	}
	digits := tensor.New([]int32{3, 1, 4, 1, 5, 9, 2, 6}, 1, 8)
	tape := autograd.NewTape(autograd.TapeOptions{})
	for range 60 {
		_, err := tape.Backward(ctx, func() *autograd.Var {
			return model.Loss(tape.Input(digits.Slice(1, 0, 7)), tape.Input(digits.Slice(1, 1, 8)))
		})
		if err != nil {
			log.Fatal(err)
		}
		if err := opt.Step(); err != nil {
			log.Fatal(err)
		}
	}

	decoder, sequence := model.NewDecoder(nil), []int32{3}
	for range 7 {
		logits, err := decoder.Next(ctx, sequence[len(sequence)-1:])
		if err != nil {
			log.Fatal(err)
		}
		sequence = append(sequence, int32(slices.Index(logits, slices.Max(logits))))
	}
	fmt.Println(sequence)
	// Output: [3 1 4 1 5 9 2 6]
}

// A new model has shapes but no weights, so any size can be inspected.
func ExampleNew() {
	model, err := gpt2.New(gpt2.XL())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(nn.Count(model), "weights")
	for _, p := range nn.Parameters(model)[:5] {
		fmt.Println(p.Name, p.Shape())
	}
	// Output:
	// 1557611200 weights
	// wte.weight [50257 1600]
	// wpe.weight [1024 1600]
	// h.0.ln_1.weight [1600]
	// h.0.ln_1.bias [1600]
	// h.0.attn.c_attn.weight [4800 1600]
}
