// Examples prints each conversation of a file as a line of JSON, with its ids and their marks, for check_chat.py.
//
//	examples TOKENIZER DATA [TEMPLATE]
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/tokenizer"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) < 2 || len(args) > 3 {
		return errors.New("usage: examples TOKENIZER DATA [TEMPLATE]")
	}
	t, err := tokenizer.Load(args[0])
	if err != nil {
		return err
	}
	var chat data.ChatOptions
	if len(args) == 3 {
		source, err := os.ReadFile(args[2])
		if err != nil {
			return err
		}
		chat.Template, chat.TemplateName = string(source), args[2]
	}
	_, examples, err := data.OpenAny(context.Background(), args[1:2], data.Options{Tokenizer: t}, chat)
	if err != nil {
		return err
	} else if examples == nil {
		return errors.New("the data is text")
	}
	defer examples.Close()
	for i := range examples.Len() {
		example, err := examples.At(i)
		if err != nil {
			return err
		}
		if err := json.NewEncoder(os.Stdout).Encode(example); err != nil {
			return err
		}
	}
	return nil
}
