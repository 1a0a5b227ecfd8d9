package main

import (
	"context"
	"strconv"

	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/internal/cli"
)

// printIDs streams the ids as one line: separated by spaces, or as {"ids":[...]}.
func printIDs(ctx context.Context, env *cli.Env, corpus *data.Corpus) error {
	opening, separator, closing := "", byte(' '), "\n"
	if env.JSON {
		opening, separator, closing = `{"ids":[`, ',', "]}\n"
	}
	line, buffer := []byte(opening), make([]int32, 16<<10)
	for position := int64(0); position < corpus.Len() && ctx.Err() == nil; position += int64(len(buffer)) {
		ids := buffer[:min(int64(len(buffer)), corpus.Len()-position)]
		if err := corpus.Read(ids, position); err != nil {
			return err
		}
		for i, id := range ids {
			if position > 0 || i > 0 {
				line = append(line, separator)
			}
			line = strconv.AppendInt(line, int64(id), 10)
		}
		if _, err := env.Stdout.Write(line); err != nil {
			return err
		}
		line = line[:0]
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	_, err := env.Stdout.Write(append(line, closing...))
	return err
}
