package tokens

import (
	"testing"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/text/stories"
)

// BenchmarkEncode splits as each family does, and merges with GPT-2's vocabulary, which is of a real size.
func BenchmarkEncode(b *testing.B) {
	text := stories.Text()
	split := func(regex string) []hftokenizer.Step {
		return []hftokenizer.Step{{Type: "Split", Pattern: hftokenizer.Pattern{Regex: regex}}, {Type: "ByteLevel"}}
	}
	for name, steps := range map[string][]hftokenizer.Step{
		"gpt2":   {{Type: "ByteLevel", UseRegex: true}},
		"smollm": {{Type: "Digits", IndividualDigits: true}, {Type: "ByteLevel", UseRegex: true}},
		"llama3": split(hftokenizer.Llama3Pattern),
		"regex":  split("(?:" + hftokenizer.Llama3Pattern + ")"),
	} {
		d := GPT2().describe()
		d.PreTokenizers = steps
		p := must(newPipeline(d, newModel(d)))
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			var ids []int32
			for b.Loop() {
				ids = p.append(ids[:0], text, Options{})
			}
		})
	}
}

func BenchmarkParse(b *testing.B) {
	files := GPT2().Files()
	b.ReportAllocs()
	for b.Loop() {
		must(Parse(files, ModelKeys{}))
	}
}
