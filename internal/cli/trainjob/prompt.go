package trainjob

import (
	"bytes"
	"slices"

	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/internal/text/tokens"
)

// choosePrompt takes the start of a line from the data. Many corpora have a single end-of-text
// token, and a sample that began with it would show little of what the model has learned.
func (j *job) choosePrompt(corpus *data.Corpus) error {
	if j.tokenizer == nil || j.settings.SampleEvery == 0 {
		return nil
	}
	if j.settings.Preset == PresetLLMC && int(j.tokenizer.EndOfText()) < j.model.Sizes().Vocab {
		return nil
	}
	const searched, length = 512, 8
	ids := make([]int32, min(searched, corpus.Len()))
	if err := corpus.Read(ids, 0); err != nil {
		return err
	}
	endsLine := func(id int32) bool {
		text, _ := j.tokenizer.Decode([]int32{id})
		return id == j.tokenizer.EndOfText() || bytes.HasSuffix(text, []byte("\n"))
	}
	start := 0
	for i := 1; start == 0 && i+length <= len(ids); i++ {
		if endsLine(ids[i-1]) && !endsLine(ids[i]) {
			start = i
		}
	}
	j.prompt = ids[start:min(start+length, len(ids))]
	return nil
}

// samplePrompt is the prompt as generate would give it, after any token that must start a text.
func (j *job) samplePrompt() []int32 {
	start := (*tokens.Tokenizer)(j.tokenizer).StartIDs()
	if j.settings.Examples > 0 || len(j.prompt) >= len(start) && slices.Equal(j.prompt[:len(start)], start) {
		return j.prompt
	}
	return append(start, j.prompt...)
}
