package main

import (
	"context"
	"io"
	"strings"
	"time"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/text/sampling"
)

// generate prints one continuation.
func (s *settings) generate(ctx context.Context, env *cli.Env, decoder sampling.Decoder, t sampling.Vocabulary, request sampling.Request) (sampling.Result, error) {
	if env.JSON {
		return s.printJSON(ctx, env, decoder, t, request)
	}
	return s.stream(ctx, env, decoder, t, request)
}

func (s *settings) stream(ctx context.Context, env *cli.Env, decoder sampling.Decoder, t sampling.Vocabulary, request sampling.Request) (sampling.Result, error) {
	shown := ""
	if cli.IsTerminal(env.Stdout) && !s.chat { // a reader wants the whole text; a script, just the result
		shown = sampling.Printable(s.prompt)
		env.Printf("%s", shown)
	}
	request.Stream = func(text string) error {
		_, err := io.WriteString(env.Stdout, sampling.Printable(text))
		return err
	}
	result, err := sampling.Generate(ctx, decoder, t, request)
	shown += sampling.Printable(result.Text)
	if shown != "" && !strings.HasSuffix(shown, "\n") {
		env.Printf("\n")
	}
	if result.Reason == sampling.EndOfText && result.Text == "" {
		env.Notef("the model ended the text at once; -ignore-eot makes it go on")
	}
	return result, err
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

func (s *settings) printJSON(ctx context.Context, env *cli.Env, decoder sampling.Decoder, t sampling.Vocabulary, request sampling.Request) (sampling.Result, error) {
	result, err := sampling.Generate(ctx, decoder, t, request)
	if err != nil {
		return result, err
	}
	if len(result.Tokens) == 1 {
		result.TokenTime = result.PromptTime
	}
	milliseconds := func(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
	return result, env.Emit(report{
		Text: result.Text, Tokens: len(result.Tokens), TokenMS: milliseconds(result.TokenTime),
		IDs:          append([]int32{}, result.Tokens...), // never null
		PromptTokens: len(request.Prompt), PromptMS: milliseconds(result.PromptTime), Reason: result.Reason, Device: s.device.String(),
	})
}
