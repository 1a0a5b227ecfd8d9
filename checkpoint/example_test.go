package checkpoint_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/gradus-ml/gradus/checkpoint"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tokenizer"
)

// This downloads OpenAI's weights the first time, and writes them for llm.c.
func ExampleLoadGPT2() {
	ctx := context.Background()
	model, tok, err := checkpoint.LoadGPT2(ctx, "gpt2", checkpoint.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(nn.Count(model), tok.Name())
	if err := checkpoint.Export(ctx, "gpt2_124M.bin", model, checkpoint.ExportOptions{}); err != nil {
		log.Fatal(err)
	}
}

// A model goes into a Hugging Face folder, and comes back in two stages.
func Example() {
	ctx := context.Background()
	temp, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(temp)
	folder := filepath.Join(temp, "my-model")

	model, err := gpt2.New(gpt2.Config{Layers: 1, Heads: 2, Width: 8, Vocab: 256, Context: 16})
	if err != nil {
		log.Fatal(err)
	}
	if err := nn.Init(model, 1); err != nil {
		log.Fatal(err)
	}
	if err := checkpoint.Export(ctx, folder, model, checkpoint.ExportOptions{Tokenizer: tokenizer.Bytes()}); err != nil {
		log.Fatal(err)
	}

	stored, err := checkpoint.Open(ctx, folder, checkpoint.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer stored.Close()
	loaded, err := stored.NewModel() // It has no weights yet: this is the time to shard it.
	if err != nil {
		log.Fatal(err)
	}
	if err := stored.Load(ctx, loaded); err != nil {
		log.Fatal(err)
	}
	fmt.Println(stored)
	fmt.Println(nn.Count(loaded), "weights")
	// Output:
	// GPT-2: layers 1, heads 2, width 8, context 16, vocabulary 256
	// 3064 weights
}
