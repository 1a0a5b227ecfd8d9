package tokenizer_test

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/tokenizer"
)

func TestIDsEqualPythonTiktoken(t *testing.T) {
	var cases []struct {
		Name, Text    string
		Repeat, Count int
		IDs, Literal  []int32
		WeightedSum   int64 `json:"weighted_sum"`
	}
	file, err := os.ReadFile("testdata/ids.json")
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(file, &cases); err != nil || len(cases) == 0 {
		t.Fatal("no cases:", err)
	}
	gpt2 := tokenizer.GPT2()
	for _, c := range cases {
		text := strings.Repeat(c.Text, c.Repeat)
		ids := gpt2.Encode(text)
		var sum int64
		for i, id := range ids {
			sum += int64(i+1) * int64(id)
		}
		if c.Repeat == 1 && !slices.Equal(ids, c.IDs) {
			t.Errorf("%s: got %v, want %v", c.Name, ids, c.IDs)
		}
		if c.Repeat > 1 && (len(ids) != c.Count || sum != c.WeightedSum) {
			t.Errorf("%s: got %d ids with sum %d, want %d with %d", c.Name, len(ids), sum, c.Count, c.WeightedSum)
		}
		if got := gpt2.EncodeLiteral(c.Text); c.Literal != nil && !slices.Equal(got, c.Literal) {
			t.Errorf("%s, literal: got %v, want %v", c.Name, got, c.Literal)
		}
		if back, err := gpt2.Decode(ids); err != nil || string(back) != text {
			t.Errorf("%s: decoded as %.80q, %v", c.Name, back, err)
		}
	}
}

func TestDecodeRefusesUnknownIDs(t *testing.T) {
	for _, tok := range []*tokenizer.Tokenizer{tokenizer.GPT2(), tokenizer.Bytes()} {
		for _, id := range []int32{-1, int32(tok.VocabSize())} {
			if _, err := tok.Decode([]int32{1, id}); err == nil {
				t.Errorf("%s decoded id %d", tok.Name(), id)
			}
		}
	}
}

func TestByName(t *testing.T) {
	for name, size := range map[string]int{"gpt2": 50257, "bytes": 256} {
		if tok, err := tokenizer.ByName(name); err != nil || tok.VocabSize() != size || tok.Name() != name {
			t.Errorf("%s: %v, %v", name, tok, err)
		}
	}
	if _, err := tokenizer.ByName("llama"); err == nil || !strings.Contains(err.Error(), "gpt2 or bytes") {
		t.Errorf("unknown name: %v", err)
	}
}

func FuzzRoundTrip(f *testing.F) {
	f.Add("plain text <|endoftext|>")
	f.Add("we'll  pay 1,234 €\t\n\n <|endoftext|><|endof 語's")
	f.Add("caf\xe9 \xff\xfe\x00 \xe8\xaa")
	f.Fuzz(func(t *testing.T, text string) {
		for _, tok := range []*tokenizer.Tokenizer{tokenizer.GPT2(), tokenizer.Bytes()} {
			if back, err := tok.Decode(tok.EncodeLiteral(text)); err != nil || string(back) != text {
				t.Errorf("%s: %q came back as %q, %v", tok.Name(), text, back, err)
			}
		}
		tok := tokenizer.GPT2()
		var want []int32
		for part := range strings.SplitSeq(text, "<|endoftext|>") {
			want = append(append(want, tok.EncodeLiteral(part)...), tok.EndOfText())
		}
		if got := tok.Encode(text); !slices.Equal(got, want[:len(want)-1]) {
			t.Errorf("%q gave %v, and its parts %v", text, got, want)
		}
	})
}

func BenchmarkLongRun(b *testing.B) {
	for _, unit := range []string{"a", "=", " "} {
		text := strings.Repeat(unit, 1<<20)
		b.Run(unit, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				tokenizer.GPT2().Encode(text)
			}
		})
	}
}
