// Package sampling generates text from any model that can give the next token's logits.
//
//	session := arch.NewSession(config, model, tok, runtime)
//	result, err := session.Generate(ctx, sampling.Request{
//		Options: sampling.Options{Temperature: 0.8, Seed: 1},
//		Prompt:  tok.Encode("ROMEO:"),
//		Tokens:  64,
//	})
//	fmt.Println(sampling.Printable(result.Text))
//
// The draw for each token depends on the seed, the sample's number and the token's place alone, so there is no
// random state to save, and replicas that must decode together choose the same tokens.
package sampling

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/core/compute"
	"github.com/gradus-ml/gradus/tensor"
)

// A Vocabulary is the part of a tokenizer that generating needs.
type Vocabulary interface {
	Decode(ids []int32) ([]byte, error)
	EndOfText() int32 // negative if there is none
	StartIDs() []int32
	EndIDs() []int32
	VocabSize() int
}

// A Request says what to generate.
type Request struct {
	Options
	Prompt  []int32  // if empty, the text starts after an end-of-text token
	Tokens  int      // the most to generate
	Samples int      // how many continuations; 0 means 1
	Stop    []string // the text ends before the first of these to appear in it

	// Ends, if set, end the text in place of the vocabulary's.
	Ends []int32
	// PastEnd goes on after a token that would end the text, which then shows by its spelling.
	PastEnd bool
	// TrimSpace drops a space at the start, which some templates put before an answer.
	TrimSpace bool
	// Kept, if set, takes the prompt's place when the context fills. Otherwise only the vocabulary's start ids stay.
	Kept []int32
}

// A Reason says why the text ended.
type Reason string

// The reasons.
const (
	Length     Reason = "length"
	StopString Reason = "stop"
	EndOfText  Reason = "end_of_text"
)

// A Piece is the next whole characters of one sample.
type Piece struct {
	Sample int
	Text   string
	Result *Result // on a sample's last piece, which alone may have no text
}

// A Result is what was generated, without the prompt.
type Result struct {
	Text   string  // valid UTF-8, but see [Printable]
	Tokens []int32 // with those of a final stop string or end-of-text, which Text lacks
	Reason Reason

	PromptTime time.Duration // to read the prompt and choose the first token
	TokenTime  time.Duration // the mean for each later token, which the samples of a batch share; 0 if there was none
}

// A Session generates one request at a time. It doesn't read again what a prompt shares with the text before it.
type Session struct {
	reader     reader
	vocabulary Vocabulary
	context    int
	engine     *cpu.Engine
}

// NewSession takes an empty decoder, and the most ids that it can see or 0. A nil runtime means the default one.
func NewSession(decoder Decoder, context int, vocabulary Vocabulary, runtime *tensor.Runtime) *Session {
	engine := (*compute.Runtime)(cmp.Or(runtime, tensor.DefaultRuntime())).CPU()
	return &Session{reader{Decoder: decoder}, vocabulary, context, engine}
}

// MaxBatch is the most samples that are decoded together, which bounds their memory.
const MaxBatch = 32

// Generate returns the first sample of a request.
func (s *Session) Generate(ctx context.Context, r Request) (Result, error) {
	var result Result
	r.Samples = 1
	for piece, err := range s.Stream(ctx, r) {
		if err != nil {
			return Result{}, err
		}
		if piece.Result != nil {
			result = *piece.Result
		}
	}
	return result, nil
}

var errAbandoned = errors.New("the loop over the pieces has ended")

// Stream gives the pieces of all samples as they come. An error is the last that it gives.
func (s *Session) Stream(ctx context.Context, r Request) iter.Seq2[Piece, error] {
	return func(yield func(Piece, error) bool) {
		if err := s.run(ctx, r, func(p Piece) bool { return yield(p, nil) }); err != nil && !errors.Is(err, errAbandoned) {
			yield(Piece{}, err)
		}
	}
}

func (r Request) check() error {
	switch {
	case r.Tokens < 0 || r.Samples < 0:
		return fmt.Errorf("the numbers of tokens and samples must be 0 or more, not %d and %d", r.Tokens, r.Samples)
	case r.Samples > 1 && r.Temperature == 0:
		return errors.New("at a temperature of 0 all samples are the same: ask for one, or raise the temperature")
	case slices.Contains(r.Stop, ""):
		return errors.New("a stop string must not be empty")
	case r.Prompt[0] < 0:
		return errors.New("the tokenizer has no token that starts a text, so there must be a prompt")
	}
	return r.Options.check()
}

func (s *Session) run(ctx context.Context, r Request, yield func(Piece) bool) error {
	if len(r.Prompt) == 0 {
		r.Prompt = []int32{s.vocabulary.EndOfText()}
	}
	if r.Ends == nil {
		r.Ends = s.vocabulary.EndIDs()
	}
	if err := cmp.Or(r.check(), ctx.Err()); err != nil {
		return err
	}
	b := batch{Session: s, Request: r, yield: yield, samplers: make([]sampler, s.engine.Threads())}
	var logits []float32
	began := time.Now()
	if r.Tokens > 0 {
		var err error
		if logits, err = s.reader.see(ctx, r.Seen(s.context, s.vocabulary)); err != nil {
			return err
		}
	}
	b.promptTime = time.Since(began)
	for first, count := 0, max(r.Samples, 1); first < count; first += MaxBatch {
		if err := b.run(ctx, logits, first, min(MaxBatch, count-first)); err != nil {
			return err
		}
	}
	return nil
}
