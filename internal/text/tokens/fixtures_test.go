package tokens

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

// A fixture is a folder of testdata, perhaps with other parts in its tokenizer.json, and checksums of the ids that it should give.
type fixture struct {
	Folder                 string
	Parts                  map[string]any
	Plain, Prompt, Literal uint32
	*Tokenizer             `json:"-"`
}

var fixtures = sync.OnceValue(func() (all struct {
	Bits, Texts []string
	Cases       []fixture
},
) {
	must(0, json.Unmarshal(must(os.ReadFile("testdata/cases.json")), &all))
	for i, c := range all.Cases {
		all.Cases[i].Tokenizer = must(Parse(withParts(c.Folder, c.Parts), ModelKeys{}))
	}
	return all
})

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func folder(name string) hftokenizer.Files {
	return must(hftokenizer.Read(os.DirFS("testdata/" + name)))
}

func withParts(name string, parts map[string]any) hftokenizer.Files {
	files := folder(name)
	if parts == nil {
		return files
	}
	var file map[string]any
	must(0, json.Unmarshal(files[hftokenizer.TokenizerFile], &file))
	model := file["model"].(map[string]any)
	maps.Copy(file, parts)
	options, _ := parts["model"].(map[string]any)
	maps.Copy(model, options)
	file["model"] = model
	return hftokenizer.Files{hftokenizer.TokenizerFile: must(json.Marshal(file))}
}

func awkward(extra ...string) *rapid.Generator[string] {
	bits := rapid.SampledFrom(slices.Concat(fixtures().Bits, extra))
	return rapid.Map(rapid.SliceOfN(bits, 5, 40), func(s []string) string { return strings.Join(s, "") })
}

func TestIDsEqualHuggingFaces(t *testing.T) {
	if len(fixtures().Cases) == 0 {
		t.Fatal("no cases")
	}
	for i, c := range fixtures().Cases {
		sum := func(encode func(string) []int32) uint32 {
			var ids [][]int32
			for _, text := range fixtures().Texts {
				ids = append(ids, encode(text))
			}
			return crc32.ChecksumIEEE(fmt.Append(nil, ids))
		}
		if got, want := [3]uint32{sum(c.Encode), sum(c.EncodePrompt), sum(c.EncodeLiteral)}, [3]uint32{c.Plain, c.Prompt, c.Literal}; got != want {
			t.Errorf("case %d, %s with %v: the sums are %v, want %v", i, c.Folder, c.Parts, got, want)
		}
	}
}

func TestCutsKeepTheIDs(t *testing.T) {
	all := []*Tokenizer{GPT2(), Bytes()}
	for _, c := range fixtures().Cases {
		all = append(all, c.Tokenizer)
	}
	proptest.Check(t, func(t *rapid.T) {
		text, literal := awkward("\xff", "\xe8", "\x9e").Draw(t, "text"), rapid.Bool().Draw(t, "literal")
		seen := []byte(text[:len(text)-rapid.IntRange(0, 4).Draw(t, "unseen")])
		for i, tok := range all {
			var parts []string
			end := len(text)
			for cut := tok.LastCut(seen, len(seen), literal); cut > 0; cut = tok.LastCut(seen, cut-1, literal) {
				parts, end = append(parts, text[cut:end]), cut
			}
			got := tok.Append(nil, text[:end], Options{Literal: literal})
			for _, part := range slices.Backward(parts) {
				got = tok.Append(got, part, Options{Literal: literal, Continued: true})
			}
			if !slices.Equal(got, tok.Append(nil, text, Options{Literal: literal})) {
				t.Fatalf("tokenizer %d: cutting %+q from the end changes the ids", i, parts)
			}
		}
	})
}

func TestOrdinaryTextCanBeCut(t *testing.T) {
	pattern := map[string]any{"Regex": `\p{Lu}*\p{Ll}+|\p{L}+|[^\s\p{L}]+|\s+(?!\S)|\s+`}
	steps := []any{map[string]any{"type": "Split", "pattern": pattern}, map[string]any{"type": "ByteLevel", "use_regex": false}}
	all := []*Tokenizer{GPT2(), must(Parse(withParts("qwen", map[string]any{
		"pre_tokenizer": map[string]any{"type": "Sequence", "pretokenizers": steps},
	}), ModelKeys{}))}
	for _, c := range fixtures().Cases[:4] {
		all = append(all, c.Tokenizer)
	}
	for i, tok := range all {
		marker := tok.Marker(tok.EndOfText())
		for text, least := range map[string]int{"one two three": 7, "今天，很好。明": 15, "1,2,3,4": 4, marker + marker: len(marker)} {
			if got := tok.LastCut([]byte(text), len(text), false); got < least && (i != 1 || text[0] != '1') {
				t.Errorf("tokenizer %d cuts %q at %d", i, text, got)
			}
		}
		if got := tok.LastCut([]byte("aaaaaaa"), 7, false); got != 0 {
			t.Errorf("tokenizer %d cuts a word at %d", i, got)
		}
	}
}

func TestLiteralMarkersCanBeCut(t *testing.T) {
	if got := GPT2().LastCut([]byte(strings.Repeat(hftokenizer.EndOfText, 2)), 20, true); got != 15 {
		t.Errorf("got %d", got)
	}
}

func TestDecodeGivesTheTextBack(t *testing.T) {
	llama, smol := must(Load("testdata/llama3")), must(Load("testdata/smollm"))
	proptest.Check(t, func(t *rapid.T) {
		text := awkward("\xff", "\xe8", "\x9e").Draw(t, "text")
		for tok, want := range map[*Tokenizer]string{llama: text, smol: strings.ReplaceAll(text, "\x04", "")} {
			for _, ids := range [][]int32{tok.Encode(text), tok.EncodeLiteral(text)} {
				if got, err := tok.Decode(ids); err != nil || string(got) != want {
					t.Fatalf("%s gave back %q, %v", tok.Name(), got, err)
				}
			}
		}
	})
}

// Searching a run again from each of its characters would take many minutes.
func TestLongRunsTakeLinearTime(t *testing.T) {
	if testing.Short() {
		t.Skip("encodes some megabytes")
	}
	split := func(regex string) *Tokenizer {
		steps := []any{map[string]any{"type": "Split", "pattern": map[string]any{"Regex": regex}}, map[string]any{"type": "ByteLevel"}}
		return must(Parse(withParts("qwen", map[string]any{"pre_tokenizer": map[string]any{"type": "Sequence", "pretokenizers": steps}}), ModelKeys{}))
	}
	const cased = `[^\r\n\p{L}\p{N}]?\p{Lu}*[\p{Ll}\p{M}]+|\p{Lu}+\p{Ll}*|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	for _, tok := range []*Tokenizer{must(Load("testdata/qwen")), split(cased), split(`\s+$`)} {
		for _, unit := range []string{"A", " ", "\n", "7", "<", "\u0301"} {
			text := "." + strings.Repeat(unit, 200_000) + "."
			if back, err := tok.Decode(tok.Encode(text)); err != nil || string(back) != text {
				t.Errorf("a run of %q did not come back: %v", unit, err)
			}
		}
	}
}
