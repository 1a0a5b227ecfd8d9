// Command gradients writes a model's logits, loss and gradients on one batch, for scripts/check_llama.py.
//
//	gradients MODEL '[[1, 2, 3], [4, 5, 6]]' OUT.safetensors
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/checkpoint"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "gradients:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	var rows [][]int32
	if len(args) != 3 || json.Unmarshal([]byte(args[1]), &rows) != nil || len(rows) == 0 {
		return errors.New("give a model, rows of ids as JSON, and a file to write")
	}
	ids, length := tensor.New(slices.Concat(rows...), len(rows), len(rows[0])), len(rows[0])
	inputs, targets := ids.Slice(1, 0, length-1), ids.Slice(1, 1, length)

	stored, err := checkpoint.Open(ctx, args[0], checkpoint.Options{})
	if err != nil {
		return err
	}
	defer stored.Close()
	model, err := stored.NewModel()
	if err != nil {
		return err
	}
	if err := stored.Load(ctx, model); err != nil {
		return err
	}
	tape := autograd.NewTape(autograd.TapeOptions{})
	logits, err := tape.Predict(ctx, func() *autograd.Var { return model.Forward(tape.Input(inputs)) })
	if err != nil {
		return err
	}
	loss, err := tape.Backward(ctx, func() *autograd.Var { return model.Loss(tape.Input(inputs), tape.Input(targets)) })
	if err != nil {
		return err
	}
	return write(args[2], model, logits, loss)
}

// write saves the model with its gradients in place of its weights.
func write(path string, model checkpoint.Model, logits *tensor.Tensor, loss float64) error {
	for _, p := range nn.Parameters(model) {
		gradient, err := p.Grad()
		if err != nil {
			return err
		}
		if err := p.Set(gradient); err != nil {
			return err
		}
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	results := struct {
		Model        checkpoint.Model
		Logits, Loss *nn.Param
	}{model, autograd.ParamOf(logits), autograd.ParamOf(tensor.Scalar(loss))}
	return errors.Join(nn.Save(file, &results), file.Close())
}
