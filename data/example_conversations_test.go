package data_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/tokenizer"
)

func ExampleOpenAny() {
	records := strings.NewReader(`{"instruction": "Name a colour.", "output": "Teal."}`)
	_, examples, err := data.OpenAny(context.Background(), []string{"-"}, data.Options{Stdin: records}, data.ChatOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer examples.Close()

	example, _ := examples.At(0)
	prompt, _ := tokenizer.GPT2().Decode(example.IDs[:example.Prompt])
	answer, _ := tokenizer.GPT2().Decode(example.IDs[example.Prompt:])
	fmt.Printf("%q, then %q\n", prompt, answer)

	rows, _ := examples.Shuffled(examples.Seq(1024), 1)
	fmt.Println(rows.Len(), "row of", rows.Seq(), "with", rows.Targets(0, 1), "targets")
	// Output:
	// "User: Name a colour.\n\nAssistant:", then " Teal.<|endoftext|>"
	// 1 row of 64 with 4 targets
}
