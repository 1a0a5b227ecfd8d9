// Command grow adds tokens to a model, trains it on a text, and exports it as a folder and as GGUF, for
// scripts/check_gguf.py. It prints the text's ids, and the logits after them.
//
//	grow MODEL FOLDER FILE.gguf TEXT '[["<special>"], ["ordinary"]]'
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/checkpoint"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
	"github.com/gradus-ml/gradus/tokenizer"
)

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "grow:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	var added [2][]string
	if len(args) != 5 || json.Unmarshal([]byte(args[4]), &added) != nil {
		return errors.New("give a model, a folder and a file to write, a text, and two lists of tokens as JSON")
	}
	model, tok, err := grown(ctx, args[0], added[0], added[1])
	if err != nil {
		return err
	}
	ids := tok.EncodePrompt(args[3])
	logits, err := train(ctx, model, tensor.New(ids, 1, len(ids)))
	if err != nil {
		return err
	}
	return errors.Join(
		checkpoint.Export(ctx, args[1], model, checkpoint.ExportOptions{Tokenizer: tok, Overwrite: true}),
		checkpoint.Export(ctx, args[2], model, checkpoint.ExportOptions{Tokenizer: tok, Overwrite: true, Quantize: "f32"}),
		json.NewEncoder(os.Stdout).Encode(map[string]any{"ids": ids, "logits": tensor.Values[float32](logits)}),
	)
}

func grown(ctx context.Context, name string, special, ordinary []string) (checkpoint.Model, *tokenizer.Tokenizer, error) {
	stored, err := checkpoint.Open(ctx, name, checkpoint.Options{})
	if err != nil {
		return nil, nil, err
	}
	defer stored.Close()
	model, modelErr := stored.NewModel()
	old, err := stored.Tokenizer()
	if err := errors.Join(modelErr, err); err != nil {
		return nil, nil, err
	}
	tok, err := old.WithSpecialTokens(special...)
	if err == nil {
		tok, err = tok.WithTokens(ordinary...)
	}
	if err := errors.Join(err, stored.Load(ctx, model)); err != nil {
		return nil, nil, err
	}
	growing, ok := model.(interface{ GrowVocab(from, to int) error })
	if !ok {
		return nil, nil, errors.New("the model is not a transformer")
	}
	return model, tok, growing.GrowVocab(old.VocabSize(), tok.VocabSize())
}

// train takes one step, after which the new rows differ, and returns the last logits.
func train(ctx context.Context, model checkpoint.Model, ids *tensor.Tensor) (*tensor.Tensor, error) {
	opt, err := optim.NewSGD(model, optim.SGDOptions{Rate: 0.01, MaxNorm: 10})
	if err != nil {
		return nil, err
	}
	tape, length := autograd.NewTape(autograd.TapeOptions{}), ids.Dim(1)
	_, err = tape.Backward(ctx, func() *autograd.Var {
		return model.Loss(tape.Input(ids.Slice(1, 0, length-1)), tape.Input(ids.Slice(1, 1, length)))
	})
	if err := errors.Join(err, opt.Step()); err != nil {
		return nil, err
	}
	return tape.Predict(ctx, func() *autograd.Var { return model.Forward(tape.Input(ids)).Select(1, -1) })
}
