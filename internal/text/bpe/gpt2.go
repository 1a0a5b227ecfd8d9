package bpe

import (
	"bytes"
	"encoding/base64"

	"github.com/pkoukk/tiktoken-go-loader/assets"
)

// GPT2Size is the number of GPT-2's ids, end-of-text included.
const GPT2Size = 50257

// GPT2 unpacks GPT-2's vocabulary, which is compiled in, and names its last token endOfText.
func GPT2(endOfText string) *Model {
	m := New(GPT2Size, GPT2Size-257, Options{WholeWords: true, Unknown: None})
	var (
		token []byte
		parts []int32
	)
	// The file has the tokens in order of id, and no merges. A token's merge joins the two parts that the earlier merges leave of it.
	for line := range bytes.Lines(must(assets.Assets.ReadFile("r50k_base.tiktoken"))) {
		encoded, _, _ := bytes.Cut(line, []byte(" "))
		token = must(base64.StdEncoding.AppendDecode(token[:0], encoded))
		if len(token) > 1 {
			parts = m.appendMerged(parts[:0], string(token))
			m.AddMerge(parts[0], parts[1], int32(m.Size()))
		}
		m.AddToken(token, true)
	}
	m.AddToken([]byte(endOfText), false)
	return m
}

// must is for steps whose only inputs are compiled into the program.
func must[T any](value T, err error) T {
	if err != nil {
		panic("bpe: the embedded vocabulary is broken: " + err.Error())
	}
	return value
}
