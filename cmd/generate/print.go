package main

import (
	"context"
	"io"
	"iter"
	"strings"
	"time"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/text/sampling"
)

// generate prints the samples of a request, and returns the text of the last.
func (s *settings) generate(ctx context.Context, env *cli.Env, request sampling.Request) (text string, _ error) {
	out := textPrinter{settings: s, env: env}
	defer out.endLine()
	if !env.JSON {
		out.begin(0)
	}
	for piece, err := range inOrder(s.session.Stream(ctx, request)) {
		switch {
		case err != nil:
		case !env.JSON:
			err = out.print(piece, request.Tokens)
		case piece.Result != nil:
			err = s.printJSON(env, *piece.Result, len(request.Prompt))
		}
		if err != nil {
			return "", err
		}
		if piece.Result != nil {
			text = piece.Result.Text
		}
	}
	return text, nil
}

// inOrder holds a sample's pieces back until the samples before it have ended.
func inOrder(pieces iter.Seq2[sampling.Piece, error]) iter.Seq2[sampling.Piece, error] {
	return func(yield func(sampling.Piece, error) bool) {
		current, held := 0, map[int][]sampling.Piece{}
		for piece, err := range pieces {
			if err != nil {
				yield(piece, err)
				return
			}
			held[piece.Sample] = append(held[piece.Sample], piece)
			for len(held[current]) > 0 {
				piece, held[current] = held[current][0], held[current][1:]
				if !yield(piece, nil) {
					return
				}
				if piece.Result != nil {
					delete(held, current)
					current++
				}
			}
		}
	}
}

// textPrinter shows samples to people.
type textPrinter struct {
	*settings
	env     *cli.Env
	midLine bool
}

func (p *textPrinter) begin(sample int) {
	if p.request.Samples > 1 {
		p.env.Printf("--- sample %d\n", sample+1)
	}
	if cli.IsTerminal(p.env.Stdout) && !p.chat { // a reader wants the whole text; a script, just the result
		_ = p.write(p.prompt) // The next write fails too.
	}
}

func (p *textPrinter) print(piece sampling.Piece, most int) error {
	if err := p.write(piece.Text); err != nil || piece.Result == nil {
		return err
	}
	p.endLine()
	switch result := piece.Result; {
	case result.Reason == sampling.EndOfText && result.Text == "":
		p.env.Notef("the model ended the text at once; -ignore-eot makes it go on")
	case result.Reason == sampling.Length && most < p.request.Tokens:
		p.env.Notef("the answer was cut at %d tokens, since the message takes the rest of the context", most)
	case result.Reason == sampling.Length && p.chat:
		p.env.Notef("the answer was cut at %d tokens: see -n", most)
	}
	if piece.Sample+1 < p.request.Samples {
		p.begin(piece.Sample + 1)
	}
	return nil
}

func (p *textPrinter) write(text string) error {
	if text = sampling.Printable(text); text == "" {
		return nil
	}
	p.midLine = !strings.HasSuffix(text, "\n")
	_, err := io.WriteString(p.env.Stdout, text)
	return err
}

func (p *textPrinter) endLine() {
	if p.midLine {
		p.env.Printf("\n")
	}
	p.midLine = false
}

type report struct {
	Text         string          `json:"text"`
	Tokens       int             `json:"tokens"`
	TokenMS      float64         `json:"token_ms"`
	IDs          []int32         `json:"ids"`
	PromptTokens int             `json:"prompt_tokens"`
	PromptMS     float64         `json:"prompt_ms"`
	Reason       sampling.Reason `json:"reason"`
	Device       string          `json:"device"`
}

func (s *settings) printJSON(env *cli.Env, result sampling.Result, promptTokens int) error {
	if len(result.Tokens) == 1 {
		result.TokenTime = result.PromptTime
	}
	milliseconds := func(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
	return env.Emit(report{
		Text: result.Text, Tokens: len(result.Tokens), TokenMS: milliseconds(result.TokenTime),
		IDs:          append([]int32{}, result.Tokens...), // never null
		PromptTokens: promptTokens, PromptMS: milliseconds(result.PromptTime), Reason: result.Reason, Device: s.device.String(),
	})
}
