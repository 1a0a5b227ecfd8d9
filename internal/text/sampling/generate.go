// Package sampling generates text from any model that can give the next token's logits.
//
//	result, err := sampling.Generate(ctx, model.NewDecoder(rt), tok, sampling.Request{
//		Options: sampling.Options{Temperature: 0.8, Seed: 1},
//		Prompt:  tok.Encode("ROMEO:"),
//		Tokens:  64,
//	})
//	fmt.Println(sampling.Printable(result.Text))
//
// The draw for each token depends on the seed and the token's place alone, so there is no random
// state to save, and replicas that must decode together choose the same tokens.
package sampling

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// A Decoder is a model reading one text.
type Decoder interface {
	// Next adds ids to those it has read, and returns the logits of the token after them.
	Next(ctx context.Context, ids []int32) ([]float32, error)
}

// A Vocabulary is the part of a tokenizer that generating needs.
type Vocabulary interface {
	Decode(ids []int32) ([]byte, error)
	EndOfText() int32 // negative if there is none
	EndIDs() []int32
	VocabSize() int
}

// A Request says what to generate.
type Request struct {
	Options
	Prompt []int32  // if empty, the text starts after an end-of-text token
	Tokens int      // the most to generate
	Stop   []string // the text ends before the first of these to appear in it

	// PastEnd goes on after a token that would end the text, which then shows by its spelling.
	PastEnd bool
	// TrimSpace drops a space at the start, which some templates put before an answer.
	TrimSpace bool
	// Stream, if set, gets the text as it comes, in whole characters. An error ends the work.
	Stream func(text string) error
}

// A Reason says why the text ended.
type Reason string

// The reasons.
const (
	Length     Reason = "length"
	StopString Reason = "stop"
	EndOfText  Reason = "end_of_text"
)

// A Result is what was generated, without the prompt.
type Result struct {
	Text   string  // valid UTF-8, but see [Printable]
	Tokens []int32 // with those of a final stop string or end-of-text, which Text lacks
	Reason Reason  // empty after an error

	PromptTime time.Duration // to read the prompt and choose the first token
	TokenTime  time.Duration // the mean for each later token; 0 if there was none
}

// Generate continues the prompt with a fresh decoder. With an error, it returns what there is so far.
func Generate(ctx context.Context, decoder Decoder, vocabulary Vocabulary, r Request) (Result, error) {
	if err := r.check(); err != nil {
		return Result{}, err
	}
	g := generation{Request: r, decoder: decoder, vocabulary: vocabulary, sampler: sampler{Options: r.Options}}
	for _, stop := range r.Stop {
		if stop == "" {
			return Result{}, errors.New("a stop string must not be empty")
		}
		g.stream.stops = append(g.stream.stops, []byte(stop))
	}
	reason, err := g.run(ctx)
	if err == nil {
		err = g.emit(g.stream.flush())
	}
	if err == nil {
		g.result.Reason = reason
	}
	g.result.Text = g.text.String()
	return g.result, err
}

type generation struct {
	Request
	decoder    Decoder
	vocabulary Vocabulary
	sampler    sampler
	stream     textStream
	text       strings.Builder
	laterTime  time.Duration
	result     Result
}

func (g *generation) run(ctx context.Context) (Reason, error) {
	unread := g.Prompt
	if len(unread) == 0 {
		unread = []int32{g.vocabulary.EndOfText()}
	}
	if unread[0] < 0 {
		return "", errors.New("the tokenizer has no token that starts a text, so there must be a prompt")
	}
	ends := g.vocabulary.EndIDs()
	for range g.Tokens {
		id, err := g.choose(ctx, unread)
		if err != nil {
			return "", err
		}
		unread = []int32{id}
		if !g.PastEnd && slices.Contains(ends, id) {
			return EndOfText, nil
		}
		piece, err := g.vocabulary.Decode(unread)
		if err != nil {
			return "", err
		}
		if id == g.vocabulary.EndOfText() && !utf8.Valid(piece) { // the byte tokenizer's
			piece = []byte("<|endoftext|>")
		}
		if g.TrimSpace && len(g.result.Tokens) == 1 {
			piece = bytes.TrimPrefix(piece, []byte(" "))
		}
		text, stopped := g.stream.add(piece)
		if err := g.emit(text); err != nil || stopped {
			return StopString, err
		}
	}
	return Length, nil
}

// choose gives the decoder the unread ids, and picks and records the next token.
func (g *generation) choose(ctx context.Context, unread []int32) (int32, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	began := time.Now()
	logits, err := g.decoder.Next(ctx, unread)
	if err != nil {
		return 0, err
	}
	position := len(g.result.Tokens)
	// Some models have rows of padding, which stand for no text.
	id, err := g.sampler.pick(logits[:min(len(logits), g.vocabulary.VocabSize())], position)
	if err != nil {
		return 0, err
	}
	if position == 0 {
		g.result.PromptTime = time.Since(began)
	} else {
		g.laterTime += time.Since(began)
		g.result.TokenTime = g.laterTime / time.Duration(position)
	}
	g.result.Tokens = append(g.result.Tokens, id)
	return id, nil
}

func (g *generation) emit(text string) error {
	g.text.WriteString(text)
	if text == "" || g.Stream == nil {
		return nil
	}
	return g.Stream(text)
}
