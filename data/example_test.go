package data_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/tensor"
	"github.com/gradus-ml/gradus/tokenizer"
)

// Train on most of a text, and keep its tail for validation.
func Example() {
	text := strings.Repeat("The quick brown fox jumps over the lazy dog. ", 100)
	corpus, err := data.FromText(context.Background(), text, data.Options{Tokenizer: tokenizer.Bytes()})
	if err != nil {
		log.Fatal(err)
	}
	defer corpus.Close()
	train, validation := corpus.Slice(0, 4000), corpus.Slice(4000, corpus.Len())

	const seq, seed, batch, steps = 16, 1, 4, 2
	rows, err := train.Shuffled(seq, seed)
	if err != nil {
		log.Fatal(err)
	}
	batches, readErr := rows.Batches(0, batch, steps)
	for x, y := range batches {
		fmt.Println(x.Shape(), y.Shape())
	}
	if err := readErr(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(rows.Len(), "rows an epoch;", validation.Len(), "tokens held out")
	// Output:
	// [4 16] [4 16]
	// [4 16] [4 16]
	// 249 rows an epoch; 501 tokens held out
}

func ExampleOpen() {
	lines := strings.NewReader(`{"body": "Hello"}` + "\n" + `{"body": "world"}`)
	corpus, err := data.Open(context.Background(), []string{"-"}, data.Options{Stdin: lines, Field: "body"})
	if err != nil {
		log.Fatal(err)
	}
	defer corpus.Close()
	ids := make([]int32, corpus.Len())
	err = corpus.Read(ids, 0)
	fmt.Println(ids, err)
	// Output: [50256 15496 50256 6894] <nil>
}

func ExampleCorpus_InOrder() {
	rows, err := data.FromTokens([]int32{10, 11, 12, 13, 14}).InOrder(3)
	if err != nil {
		log.Fatal(err)
	}
	x, y, err := rows.Batch(0, 2)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(tensor.Values[int32](x), tensor.Values[int32](y), rows.Targets(0, 2))
	// Output: [10 11 12 13 0 0] [11 12 13 14 -100 -100] 4
}
