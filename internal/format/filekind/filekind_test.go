package filekind

import (
	"encoding/binary"
	"strings"
	"testing"
)

func TestKinds(t *testing.T) {
	word := func(v uint32) string { return string(binary.LittleEndian.AppendUint32(nil, v)) }
	for head, want := range map[string]Kind{
		"":                              Empty,
		"\ufeff\n<!DOCTYPE html><html>": HTML,
		"version https://git-lfs.github.com/spec/v1\noid sha256:24\n": LFSPointer,
		word(20240326):                          Checkpoint,
		word(20240327):                          DebugState,
		word(20240328):                          Tokenizer,
		word(20240520):                          Tokens,
		word(20240801):                          Tokens,
		word(20240522):                          HellaSwag,
		word(20240527):                          TrainingState,
		word(64) + word(0) + `{"wte`:            Safetensors,
		word(0x088b1f) + word(0) + `{"wte`:      Safetensors,
		word(1<<32-1) + word(1<<32-1) + `{"wte`: Safetensors,
		`12345678{"not a header"}`:              Text,
		"PK\x03\x04":                            Zip,
		"\x1f\x8b\x08\x00":                      Gzip,
		"GGUF\x03\x00\x00\x00":                  GGUF,
		` {"model_type": "gpt2"}`:               JSON,
		"a" + strings.Repeat("語", HeadSize):     Text,
		"\x00\x01\x02\x03\x04":                  Unknown,
	} {
		if got, err := Sniff(strings.NewReader(head)); got != want || err != nil {
			t.Errorf("%.30q is %s (%v), want %s", head, got, err, want)
		}
	}
}

func TestMismatchGivesTheRemedy(t *testing.T) {
	const want = "it is a Git LFS pointer, not a model; run `git lfs pull` to fetch the real file"
	if got := LFSPointer.Mismatch("a model").Error(); got != want {
		t.Errorf("got %q", got)
	}
}

func FuzzOf(f *testing.F) {
	for _, head := range []string{"\x02\x00\x00\x00\x00\x00\x00\x00{}", "\ufeff<html>", "GGUF\x03\x00\x00\x00", "\x1f\x8b\x08\x00", " {語"} {
		f.Add([]byte(head))
	}
	f.Fuzz(func(t *testing.T, head []byte) {
		kind := Of(head)
		if (kind == Empty) != (len(head) == 0) {
			t.Errorf("%q is %s", head, kind)
		}
		// Users' prose must not be taken for a binary format, wherever HeadSize cuts it.
		prose := strings.Map(func(r rune) rune { return max(r, ' ') }, string(head))
		if kind := Of([]byte(strings.Repeat(prose, 20))); prose != "" && kind != Text && kind != JSON && kind != HTML && kind != LFSPointer {
			t.Errorf("%q is %s", prose, kind)
		}
	})
}
