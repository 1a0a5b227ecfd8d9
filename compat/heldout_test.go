package compat_test

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestEvaluateScoresARunsHeldOutPartAsItsValidationDid(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	check(t, os.WriteFile(filepath.Join(s.dir, "chats.jsonl"), []byte(strings.Repeat(`{"prompt": "ab", "completion": "cde"}`+"\n"+`{"prompt": "f", "completion": "g"}`+"\n", 20)), 0o666))
	for run, data := range map[string]string{"text": "-", "chats": "chats.jsonl"} {
		var want float64
		for _, line := range s.json("train -layers 1 -heads 2 -width 8 -context 8 -steps 3 -val-batches -1 -data " + data + " -out " + run) {
			if line["event"] == "val" {
				want = line["loss"].(float64)
			}
		}
		got := s.json("evaluate -device cpu -ckpt " + run)[0]
		bits, hasBits := got["bits_per_byte"].(float64)
		if math.Abs(got["loss"].(float64)-want) > 1e-5 || hasBits != (run == "text") || hasBits && math.Abs(bits*math.Ln2-want) > 1e-5 {
			t.Errorf("%s: got %v, want the loss %v", run, got, want)
		}
	}
}
