package sampling

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

// script is a model and vocabulary that says its pieces in order, and then end-of-text.
type script struct {
	pieces []string
	calls  int
	read   []int32
}

func (s *script) Next(_ context.Context, ids []int32) ([]float32, error) {
	logits := make([]float32, s.VocabSize()+1)
	logits[s.calls%s.VocabSize()] = 1
	logits[s.VocabSize()] = 100 // padding
	s.calls++
	s.read = append(s.read, ids...)
	return logits, nil
}

func (s *script) Decode(ids []int32) ([]byte, error) {
	return []byte(append(s.pieces, "\xff")[ids[0]]), nil
}
func (s *script) EndIDs() []int32  { return []int32{s.EndOfText()} }
func (s *script) EndOfText() int32 { return int32(len(s.pieces)) }
func (s *script) VocabSize() int   { return len(s.pieces) + 1 }

func say(ctx context.Context, r Request, pieces ...string) (Result, error) {
	s := &script{pieces: pieces}
	return Generate(ctx, s, s, r)
}

func TestEndings(t *testing.T) {
	for _, c := range []struct {
		request Request
		text    string
		tokens  int
		reason  Reason
	}{
		{Request{}, "", 0, Length},
		{Request{Tokens: 2}, "one t\uFFFD", 2, Length},
		{Request{Tokens: 9}, "one tŵo", 4, EndOfText},
		{Request{Tokens: 5, PastEnd: true}, "one tŵo<|endoftext|>one", 5, Length},
		{Request{Tokens: 9, Stop: []string{"x", "e tŵ"}}, "on", 3, StopString},
		{Request{Tokens: 9, Stop: []string{"tŵo!"}}, "one tŵo", 4, EndOfText},
	} {
		got, err := say(t.Context(), c.request, "one", " t\xc5", "\xb5o")
		if err != nil || got.Text != c.text || len(got.Tokens) != c.tokens || got.Reason != c.reason {
			t.Errorf("%+v: got %+v, %v", c.request, got, err)
		}
	}
}

func TestDecoderReadsEachTokenOnce(t *testing.T) {
	for _, c := range []struct{ prompt, want []int32 }{{nil, []int32{3, 0, 1}}, {[]int32{2, 2}, []int32{2, 2, 0, 1}}} {
		s := &script{pieces: []string{"a", "b", "c"}}
		if _, err := Generate(t.Context(), s, s, Request{Prompt: c.prompt, Tokens: 3}); err != nil || !slices.Equal(s.read, c.want) {
			t.Errorf("read %v (%v), want %v", s.read, err, c.want)
		}
	}
}

func TestTextIgnoresTokenBoundaries(t *testing.T) {
	proptest.Check(t, func(rt *rapid.T) {
		atom := rapid.SampledFrom([]string{"a", "b", "é", "🙂", "\xf0\x9f", "\xa9"})
		whole := strings.Join(rapid.SliceOfN(atom, 0, 20).Draw(rt, "text"), "")
		stop := strings.Join(rapid.SliceOfN(atom, 1, 3).Draw(rt, "stop"), "")
		var pieces []string
		for rest := whole; rest != ""; {
			n := min(rapid.IntRange(1, 5).Draw(rt, "size"), len(rest))
			pieces, rest = append(pieces, rest[:n]), rest[n:]
		}
		var streamed string
		got, err := say(t.Context(), Request{Tokens: 100, Stop: []string{stop}, Stream: func(text string) error {
			streamed += text
			if !utf8.ValidString(text) {
				rt.Fatalf("streamed %q", text)
			}
			return nil
		}}, pieces...)
		before, _, found := strings.Cut(whole, stop)
		if want := string([]rune(before)); err != nil || got.Text != want || streamed != want || found != (got.Reason == StopString) {
			rt.Fatalf("got %+v (%v), streamed %q, want %q", got, err, streamed, want)
		}
	})
}

func TestSeedFixesTheText(t *testing.T) {
	text := func(seed uint64) string {
		got, _ := say(t.Context(), Request{Options: Options{Temperature: 9, Seed: seed}, Tokens: 40, PastEnd: true}, "a", "b", "c")
		return got.Text
	}
	if first := text(1); first != text(1) || first == text(2) {
		t.Errorf("seed 1 gave %q and %q, seed 2 %q", first, text(1), text(2))
	}
}

func TestFailures(t *testing.T) {
	for _, r := range []Request{
		{Options: Options{Temperature: -1}}, {Options: Options{Temperature: math.NaN()}},
		{Options: Options{TopK: -1}}, {Options: Options{TopP: 1.5}}, {Stop: []string{""}},
	} {
		if _, err := say(t.Context(), r); err == nil {
			t.Errorf("%+v was accepted", r)
		}
	}
	got, err := say(t.Context(), Request{Tokens: 5, Stream: func(string) error { return io.ErrClosedPipe }}, "a", "b")
	if !errors.Is(err, io.ErrClosedPipe) || got.Text != "a" || got.Reason != "" {
		t.Errorf("got %+v, %v", got, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	got, err = say(ctx, Request{Tokens: 5, Stream: func(string) error { cancel(); return nil }}, "a", "b")
	if !errors.Is(err, context.Canceled) || got.Text != "a" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestPrintable(t *testing.T) {
	if got, want := Printable("a\x1b[2J\u009b\x07\x7f\té\r\n\x9b"), `a\x1b[2J\x9b\x07\x7f`+"\té\n\uFFFD"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPrintableSpellsOutReorderingAndKeepsText(t *testing.T) {
	const text = "שלום\u200f! می\u200cخواهم 👩\u200d💻\n"
	if got := Printable("a\u202eb\u2067" + text); got != `a\u202eb\u2067`+text {
		t.Errorf("got %+q", got)
	}
}
