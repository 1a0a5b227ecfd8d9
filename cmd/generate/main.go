// Command generate continues a text with a model.
package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/deviceflag"
	"github.com/gradus-ml/gradus/internal/cli/modelarg"
	"github.com/gradus-ml/gradus/internal/format/huggingface"
	"github.com/gradus-ml/gradus/internal/store/modelfile"
	"github.com/gradus-ml/gradus/internal/text/sampling"
	"github.com/gradus-ml/gradus/tokenizer"
)

func main() { cli.Main(command()) }

type settings struct {
	flags              *cli.Flags
	model, tokenizer   string
	prompt, promptFile string
	chat               bool
	system             string
	request            sampling.Request
	device             deviceflag.Choice
	session            *sampling.Session
}

func command() cli.Command {
	return cli.Command{
		Name:    "generate",
		Summary: "Continue a text with a model, printing the continuation as it comes.",
		Usage:   "-ckpt MODEL [-prompt TEXT] [flags]",
		Details: "A model's generation_config.json gives the defaults of -repetition-penalty, -temperature, -top-k, -top-p and -min-p.\n\n" + modelarg.Help,
		Examples: []string{
			`generate -ckpt gpt2 -prompt "The capital of France is" -n 20 -temperature 0`,
			`generate -ckpt runs/a -prompt ROMEO: -temperature 0.8 -top-p 0.95 -seed 2`,
			`generate -ckpt HuggingFaceTB/SmolLM2-135M-Instruct -chat`,
		},
		MaxArgs: cli.Any, // for a better error than the usual one
		Setup: func(f *cli.Flags) cli.Action {
			s := settings{flags: f}
			f.Group("Input")
			f.StringVar(&s.model, "ckpt", "", "read the weights from `MODEL`")
			f.StringVar(&s.prompt, "prompt", "", "the `TEXT` to continue (default: the start of a document)")
			f.StringVar(&s.promptFile, "prompt-file", "", "read the prompt from `FILE`; - is standard input")
			f.StringVar(&s.tokenizer, "tokenizer", "", "use the tokenizer `NAME`, not the model's own: "+modelarg.TokenizerHelp)
			f.BoolVar(&s.chat, "chat", false, "answer the prompt through the model's chat template; without one, answer each line of standard input")
			f.StringVar(&s.system, "system", "", "start the chat with the system message `TEXT`")
			s.device.Declare(f)
			f.Group("Length")
			f.CountVar(&s.request.Tokens, "n", sampling.TextTokens, 0, "generate at most `N` tokens; 512 for an answer")
			f.StringsVar(&s.request.Stop, "stop", "end before `TEXT`; may be repeated")
			f.BoolVar(&s.request.PastEnd, "ignore-eot", false, "go on after a token that ends the text")
			f.Group("Sampling")
			f.CountVar(&s.request.Samples, "samples", 1, 1, "generate `N` continuations together")
			f.Float64Var(&s.request.RepetitionPenalty, "repetition-penalty", 1, "divide the logits of the tokens so far by `R`, or multiply negative ones")
			f.Float64Var(&s.request.Temperature, "temperature", 1, "divide the logits by `T`; 0 takes the likeliest token")
			f.CountVar(&s.request.TopK, "top-k", 0, 0, "draw from the `K` likeliest tokens (default: all)")
			f.Float64Var(&s.request.TopP, "top-p", 1, "draw from the likeliest tokens that together have probability `P`")
			f.Float64Var(&s.request.MinP, "min-p", 0, "draw from the tokens that are at least `P` times as likely as the likeliest")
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
	case s.flags.Given("tokenizer") && s.tokenizer == "":
		return cli.Usagef("-tokenizer is empty")
	case s.flags.Given("system") && !s.chat:
		return cli.Usagef("-system needs -chat")
	case r.Temperature < 0:
		return cli.Usagef("-temperature must be 0 or more, not %v", r.Temperature)
	case r.TopP <= 0 || r.TopP > 1:
		return cli.Usagef("-top-p must be above 0 and at most 1, not %v", r.TopP)
	case r.MinP < 0 || r.MinP > 1:
		return cli.Usagef("-min-p must be from 0 to 1, not %v", r.MinP)
	case r.RepetitionPenalty <= 0:
		return cli.Usagef("-repetition-penalty must be above 0, not %v; 1 is none", r.RepetitionPenalty)
	case r.Samples > 1 && s.chat && !s.hasPrompt():
		return cli.Usagef("a conversation goes on from one answer: with -chat, -samples needs -prompt")
	case slices.Contains(r.Stop, ""):
		return cli.Usagef("-stop must not be empty")
	}
	return s.checkGreedy()
}

func (s *settings) hasPrompt() bool { return s.flags.Given("prompt") || s.promptFile != "" }

func (s *settings) checkGreedy() error {
	switch r := s.request; {
	case r.Temperature == 0 && r.Samples > 1:
		return cli.Usagef("at a temperature of 0 all -samples are the same: give a -temperature above 0")
	case r.Temperature == 0 && r.MinP > 0 && s.flags.Given("min-p"):
		return cli.Usagef("-min-p has no effect at a temperature of 0: give a -temperature above 0")
	}
	return nil
}

func (s *settings) run(ctx context.Context, env *cli.Env, args []string) error {
	if err := s.check(args); err != nil {
		return err
	}
	runtime, gpu, err := s.device.Runtime(ctx, env, false)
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
	t, err := modelarg.TokenizerOf(ctx, env, file, s.tokenizer)
	if err != nil && s.tokenizer == "" {
		return fmt.Errorf("%w; -tokenizer names another", err)
	} else if err != nil {
		return err
	}
	if err := s.takeDefaults(file); err != nil {
		return err
	}
	conversation, err := s.prepare(env, t, file.Recipe)
	if err != nil {
		return err
	}
	if err := gpu.CheckMemory(s.model, s.memory(file), file.WeightBytes(), "use a smaller model, or fewer tokens or samples"); err != nil {
		return err
	}
	if gpu != nil && !env.JSON {
		env.Notef("on %v", gpu)
	}
	model, err := file.Model(ctx)
	if err != nil {
		return err
	}
	s.session = arch.NewSession(file.Recipe.Config, model, t, runtime)
	if conversation != nil {
		return conversation.hold(ctx)
	}
	_, err = s.generate(ctx, env, s.request)
	return err
}

// prepare starts a conversation, or encodes the text to continue.
func (s *settings) prepare(env *cli.Env, t *tokenizer.Tokenizer, model arch.Recipe) (*conversation, error) {
	if !s.chat {
		return nil, s.encodePrompt(env, t, model)
	}
	if !s.flags.Given("n") {
		s.request.Tokens = sampling.AnswerTokens
	}
	return s.newConversation(env, t, model.Config.RowLimit().Longest)
}

// memory is about how many bytes the weights, the key-value caches, the logits and a block's activations take.
func (s *settings) memory(file *modelfile.File) float64 {
	m := file.Recipe.Sizes()
	tokens := min(float64(len(s.request.Prompt))+float64(s.request.Tokens), float64(m.Context))
	block := file.Recipe.Config.BlockCost(tokens, tokens)
	caches := 1
	if s.request.Samples > 1 { // The prompt's stays beside them.
		caches += min(s.request.Samples, sampling.MaxBatch)
	}
	return file.WeightBytes() + 4*(float64(caches)*(float64(m.Layers)*block.Cached+2*float64(m.Vocab))+block.Saved)
}

// takeDefaults gives the model's own sampling settings to the flags that were not given.
func (s *settings) takeDefaults(file *modelfile.File) error {
	r := s.request
	given := huggingface.Sampling{
		Sample: ifGiven(s.flags, "seed", true), RepetitionPenalty: ifGiven(s.flags, "repetition-penalty", r.RepetitionPenalty),
		Temperature: ifGiven(s.flags, "temperature", r.Temperature), TopK: ifGiven(s.flags, "top-k", r.TopK),
		TopP: ifGiven(s.flags, "top-p", r.TopP), MinP: ifGiven(s.flags, "min-p", r.MinP),
	}
	if err := s.request.Choose(given, file.Bundle.Files); err != nil {
		return fmt.Errorf("%s: %w", file.Name, err)
	}
	return s.checkGreedy()
}

func ifGiven[T any](flags *cli.Flags, name string, value T) *T {
	if !flags.Given(name) {
		return nil
	}
	return &value
}
