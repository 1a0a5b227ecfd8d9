package sampling

import (
	"context"
	"errors"
	"fmt"
	"maps"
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
	start  []int32
	calls  int
	read   []int32
	log    *passes
}

// passes is what a script and its clones were asked.
type passes struct {
	ids, batches int
	seen         [][]int32
}

func (s *script) Next(_ context.Context, ids []int32) ([]float32, error) {
	logits := make([]float32, s.VocabSize()+1)
	logits[s.calls%s.VocabSize()] = 1
	logits[s.VocabSize()] = 100 // padding
	s.calls++
	s.read = append(s.read, ids...)
	if s.log != nil {
		s.log.ids, s.log.seen = s.log.ids+len(ids), append(s.log.seen, slices.Clone(s.read))
	}
	return logits, nil
}

func (s *script) NextBatch(ctx context.Context, batch []Decoder, ids []int32) (all [][]float32, _ error) {
	s.log.batches++
	for i, d := range batch {
		logits, _ := d.Next(ctx, ids[i:i+1])
		all = append(all, logits)
	}
	return all, nil
}

func (s *script) Clone() Decoder {
	clone := *s
	clone.read = slices.Clone(s.read)
	return &clone
}

func (s *script) Decode(ids []int32) ([]byte, error) {
	return []byte(append(slices.Clip(s.pieces), "\xff")[ids[0]]), nil
}
func (s *script) Truncate(n int)    { s.read = s.read[:n] }
func (s *script) StartIDs() []int32 { return s.start }
func (s *script) EndIDs() []int32   { return []int32{s.EndOfText()} }
func (s *script) EndOfText() int32  { return int32(len(s.pieces)) }
func (s *script) VocabSize() int    { return len(s.pieces) + 1 }

func (s *script) session(context int) *Session { return NewSession(s, context, s, nil) }

func say(ctx context.Context, r Request, pieces ...string) (Result, error) {
	return (&script{pieces: pieces}).session(0).Generate(ctx, r)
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
		if _, err := s.session(0).Generate(t.Context(), Request{Prompt: c.prompt, Tokens: 3}); err != nil || !slices.Equal(s.read, c.want) {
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
		var got Result
		for piece, err := range (&script{pieces: pieces}).session(0).Stream(t.Context(), Request{Tokens: 100, Stop: []string{stop}}) {
			if streamed += piece.Text; err != nil || !utf8.ValidString(piece.Text) {
				rt.Fatalf("streamed %q, %v", piece.Text, err)
			}
			if piece.Result != nil {
				got = *piece.Result
			}
		}
		before, _, found := strings.Cut(whole, stop)
		if want := string([]rune(before)); got.Text != want || streamed != want || found != (got.Reason == StopString) {
			rt.Fatalf("got %+v, streamed %q, want %q", got, streamed, want)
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
		{Options: Options{TopK: -1}}, {Options: Options{TopP: 1.5}}, {Stop: []string{""}}, {Tokens: -1},
		{Options: Options{MinP: 1.5}}, {Options: Options{RepetitionPenalty: -1}},
	} {
		if _, err := say(t.Context(), r); err == nil {
			t.Errorf("%+v was accepted", r)
		}
	}
}

func TestTheWorkEndsWithTheLoopOrTheContext(t *testing.T) {
	s := &script{pieces: []string{"a", "b"}}
	for range s.session(0).Stream(t.Context(), Request{Tokens: 5}) {
		break
	}
	if s.calls != 1 {
		t.Errorf("%d passes", s.calls)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	text, errs := "", []error(nil)
	for piece, err := range s.session(0).Stream(ctx, Request{Tokens: 5}) {
		text, errs = text+piece.Text, append(errs, err)
		cancel()
	}
	if text != "b" || len(errs) != 2 || !errors.Is(errs[1], context.Canceled) {
		t.Errorf("got %q, %v", text, errs)
	}
}

func TestAFullContextDropsItsOlderHalf(t *testing.T) {
	for _, c := range []struct {
		start   []int32
		request Request
		want    string
	}{
		{nil, Request{Prompt: []int32{9, 8, 7, 6, 5, 4}, Tokens: 4}, "[[9 8 7 6 5 4] [9 8 7 6 5 4 0] [4 0 1] [4 0 1 2]]"},
		{[]int32{9}, Request{Prompt: []int32{9, 8, 7, 6, 5, 4, 3}, Tokens: 2}, "[[9 8 7 6 5 4 3] [9 4 3 0]]"},
		{nil, Request{Prompt: []int32{9, 9, 7, 6, 5, 4}, Kept: []int32{9, 9, 4}, Tokens: 3}, "[[9 9 7 6 5 4] [9 9 7 6 5 4 0] [9 9 4 0 1]]"},
		// A long prompt leaves room for the text, if that is less than half.
		{nil, Request{Prompt: []int32{9, 8, 7, 6, 5, 4, 3, 2, 1}, Tokens: 2}, "[[6 5 4 3 2 1] [6 5 4 3 2 1 0]]"},
	} {
		s := &script{pieces: strings.Split("abcdefghij", ""), start: c.start, log: new(passes)}
		if _, err := s.session(7).Generate(t.Context(), c.request); err != nil || fmt.Sprint(s.log.seen) != c.want {
			t.Errorf("%+v: the model saw %v (%v), want %s", c.request, s.log.seen, err, c.want)
		}
	}
	if seen := (Request{Prompt: make([]int32, 1024), Tokens: 1}).Seen(1024, new(script)); len(seen) != 1016 {
		t.Errorf("GPT-2 would see %d tokens", len(seen))
	}
	proptest.Check(t, func(rt *rapid.T) {
		const tokens = 100
		s, context := &script{pieces: []string{"a", "b", "c"}, start: []int32{2}, log: new(passes)}, rapid.IntRange(1, 30).Draw(rt, "context")
		prompt := rapid.SliceOfN(rapid.Int32Range(0, 2), 1, 40).Draw(rt, "prompt")
		_, err := s.session(context).Generate(t.Context(), Request{Prompt: prompt, Tokens: tokens, PastEnd: true})
		outside := func(seen []int32) bool { return len(seen) == 0 || len(seen) > context }
		if err != nil || s.log.ids > context+2*tokens || slices.ContainsFunc(s.log.seen, outside) {
			rt.Fatalf("it read %d ids, and saw %v (%v)", s.log.ids, s.log.seen, err)
		}
	})
}

func TestSamplesShareThePromptAndEachPass(t *testing.T) {
	const samples, tokens = MaxBatch + 2, 20
	s := &script{pieces: []string{"a", "b", "c"}, log: new(passes)}
	r := Request{Options: Options{Temperature: 9}, Prompt: []int32{0, 1, 2}, Tokens: tokens, Samples: samples, PastEnd: true}
	texts, distinct := make([]string, samples), map[string]bool{}
	for piece, err := range s.session(0).Stream(t.Context(), r) {
		if texts[piece.Sample] += piece.Text; err != nil || piece.Result != nil && piece.Result.Text != texts[piece.Sample] {
			t.Fatalf("got %+v, %v", piece, err)
		}
		distinct[texts[piece.Sample]] = piece.Result != nil
	}
	maps.DeleteFunc(distinct, func(_ string, whole bool) bool { return !whole })
	if len(distinct) != samples || s.log.ids != 3+samples*(tokens-1) || s.log.batches != 2*(tokens-1) {
		t.Errorf("%d texts, from %d ids in %d batches", len(distinct), s.log.ids, s.log.batches)
	}
}

func TestASessionReadsOnlyWhatIsNewInAPrompt(t *testing.T) {
	s := &script{pieces: []string{"a", "b", "c"}, log: new(passes)}
	session := s.session(0)
	for _, prompt := range [][]int32{{2, 2, 2}, {2, 2, 1, 1}, {2, 2}} {
		if _, err := session.Generate(t.Context(), Request{Prompt: prompt, Tokens: 1}); err != nil || !slices.Equal(s.read, prompt) {
			t.Errorf("read %v (%v), want %v", s.read, err, prompt)
		}
	}
	if s.log.ids != 3+2+1 {
		t.Errorf("it read %d ids", s.log.ids)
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
