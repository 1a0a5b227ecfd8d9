// Command generate continues a text with a model.
package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/modelarg"
	"github.com/gradus-ml/gradus/internal/store/modelfile"
	"github.com/gradus-ml/gradus/internal/text/sampling"
	"github.com/gradus-ml/gradus/tokenizer"
)

func main() { cli.Main(command()) }

type settings struct {
	model, tokenizer   string
	prompt, promptFile string
	request            sampling.Request
}

func command() cli.Command {
	return cli.Command{
		Name:    "generate",
		Summary: "Continue a text with a model, printing the continuation as it comes.",
		Usage:   "-ckpt MODEL [-prompt TEXT] [flags]",
		Details: modelarg.Help,
		Examples: []string{
			`generate -ckpt gpt2 -prompt "The capital of France is" -n 20 -temperature 0`,
			`generate -ckpt runs/a -prompt ROMEO: -temperature 0.8 -top-p 0.95 -seed 2`,
		},
		MaxArgs: cli.Any, // for a better error than the usual one
		Setup: func(f *cli.Flags) cli.Action {
			var s settings
			f.Group("Input")
			f.StringVar(&s.model, "ckpt", "", "read the weights from `MODEL`")
			f.StringVar(&s.prompt, "prompt", "", "the `TEXT` to continue (default: the start of a document)")
			f.StringVar(&s.promptFile, "prompt-file", "", "read the prompt from `FILE`; - is standard input")
			f.ChoiceVar(&s.tokenizer, "tokenizer", "", []string{"gpt2", "bytes"}, "use the tokenizer `NAME`, not the model's own")
			f.Group("Length")
			f.CountVar(&s.request.Tokens, "n", 100, 0, "generate at most `N` tokens")
			f.StringsVar(&s.request.Stop, "stop", "end before `TEXT`; may be repeated")
			f.BoolVar(&s.request.PastEnd, "ignore-eot", false, "go on after an end-of-text token")
			f.Group("Sampling")
			f.Float64Var(&s.request.Temperature, "temperature", 1, "divide the logits by `T`; 0 takes the likeliest token")
			f.CountVar(&s.request.TopK, "top-k", 0, 0, "draw from the `K` likeliest tokens (default: all)")
			f.Float64Var(&s.request.TopP, "top-p", 1, "draw from the likeliest tokens that together have probability `P`")
			f.Uint64Var(&s.request.Seed, "seed", 1, "the same `SEED` gives the same text")
			return s.run
		},
	}
}

func (s *settings) check(args []string) error {
	switch r := s.request; {
	case len(args) > 0:
		return cli.Usagef("unexpected argument %q: put the model after -ckpt, and the text after -prompt, in quotes", args[0])
	case s.model == "":
		return cli.Usagef("name a model with -ckpt, such as a run folder or gpt2")
	case s.prompt != "" && s.promptFile != "":
		return cli.Usagef("give -prompt or -prompt-file, not both")
	case r.Temperature < 0:
		return cli.Usagef("-temperature must be 0 or more, not %v", r.Temperature)
	case r.TopP <= 0 || r.TopP > 1:
		return cli.Usagef("-top-p must be above 0 and at most 1, not %v", r.TopP)
	case slices.Contains(r.Stop, ""):
		return cli.Usagef("-stop must not be empty")
	}
	return nil
}

func (s *settings) run(ctx context.Context, env *cli.Env, args []string) error {
	if err := s.check(args); err != nil {
		return err
	}
	runtime, err := env.Runtime()
	if err != nil {
		return err
	}
	if s.promptFile != "" {
		s.prompt, err = readPrompt(s.promptFile, env.Stdin)
		if err != nil {
			return err
		}
	}
	file, err := modelarg.Open(ctx, env, s.model)
	if err != nil {
		return err
	}
	defer file.Close()
	t, err := s.chooseTokenizer(file)
	if err != nil {
		return err
	}
	s.request.Prompt, err = encodePrompt(env, s.prompt, t, file.Recipe)
	if err != nil {
		return err
	}
	if err := cli.CheckMemory(s.model, s.memory(file), "use a smaller model or fewer tokens"); err != nil {
		return err
	}
	model, err := file.Model(ctx)
	if err != nil {
		return err
	}
	decoder := file.Recipe.Config.NewDecoder(model, runtime)
	if env.JSON {
		return s.printJSON(ctx, env, decoder, t)
	}
	return s.stream(ctx, env, decoder, t)
}

// memory is about how many bytes the weights, the key-value cache and a block's activations take.
func (s *settings) memory(file *modelfile.File) float64 {
	m := file.Recipe.Sizes()
	tokens := min(float64(len(s.request.Prompt))+float64(s.request.Tokens), float64(m.Context))
	return 4 * (float64(file.Parameters()) + tokens*float64(m.Width)*float64(2*m.Layers+16))
}

func (s *settings) chooseTokenizer(file *modelfile.File) (*tokenizer.Tokenizer, error) {
	if s.tokenizer != "" {
		return tokenizer.ByName(s.tokenizer)
	}
	t, err := file.Tokenizer()
	if err != nil {
		return nil, fmt.Errorf("%w; if it was trained with one of ours, name that with -tokenizer", err)
	}
	return t, nil
}

func (s *settings) stream(ctx context.Context, env *cli.Env, decoder sampling.Decoder, t *tokenizer.Tokenizer) error {
	shown := ""
	if cli.IsTerminal(env.Stdout) { // a reader wants the whole text; a script, just the result
		shown = sampling.Printable(s.prompt)
		env.Printf("%s", shown)
	}
	s.request.Stream = func(text string) error {
		_, err := io.WriteString(env.Stdout, sampling.Printable(text))
		return err
	}
	result, err := sampling.Generate(ctx, decoder, t, s.request)
	shown += sampling.Printable(result.Text)
	if shown != "" && !strings.HasSuffix(shown, "\n") {
		env.Printf("\n")
	}
	if result.Reason == sampling.EndOfText && result.Text == "" {
		env.Notef("the model ended the text at once; -ignore-eot makes it go on")
	}
	return err
}

type report struct {
	Text         string          `json:"text"`
	Tokens       int             `json:"tokens"`
	TokenMS      float64         `json:"token_ms"`
	IDs          []int32         `json:"ids"`
	PromptTokens int             `json:"prompt_tokens"`
	PromptMS     float64         `json:"prompt_ms"`
	Reason       sampling.Reason `json:"reason"`
}

func (s *settings) printJSON(ctx context.Context, env *cli.Env, decoder sampling.Decoder, t *tokenizer.Tokenizer) error {
	result, err := sampling.Generate(ctx, decoder, t, s.request)
	if err != nil {
		return err
	}
	if len(result.Tokens) == 1 {
		result.TokenTime = result.PromptTime
	}
	milliseconds := func(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
	return env.Emit(report{
		Text: result.Text, Tokens: len(result.Tokens), TokenMS: milliseconds(result.TokenTime),
		IDs:          append([]int32{}, result.Tokens...), // never null
		PromptTokens: len(s.request.Prompt), PromptMS: milliseconds(result.PromptTime), Reason: result.Reason,
	})
}
