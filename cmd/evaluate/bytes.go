package main

import (
	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/text/tokens"
	"github.com/gradus-ml/gradus/tokenizer"
)

// A byteCounter adds up the text that targets stand for. A special token, such as end-of-text, stands for none.
type byteCounter struct {
	tokenizer *tokens.Tokenizer // nil if the bytes can't be known, and then the total is 0
	sizes     map[int32]int64
	total     int64
}

func newByteCounter(t *tokenizer.Tokenizer) *byteCounter {
	return &byteCounter{tokenizer: (*tokens.Tokenizer)(t), sizes: map[int32]int64{autograd.IgnoredTarget: 0}}
}

func (c *byteCounter) add(targets []int32) {
	if c.tokenizer == nil {
		return
	}
	for _, id := range targets {
		size, seen := c.sizes[id]
		if !seen {
			text, err := c.tokenizer.Decode([]int32{id})
			if err != nil { // A token file may use rows of the model that its tokenizer lacks.
				*c = byteCounter{}
				return
			}
			if c.tokenizer.Marker(id) == "" {
				size = int64(len(text))
			}
			c.sizes[id] = size
		}
		c.total += size
	}
}
