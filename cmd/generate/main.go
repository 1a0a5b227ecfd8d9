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
}

func command() cli.Command {
	return cli.Command{
		Name:    "generate",
		Summary: "Continue a text with a model, printing the continuation as it comes.",
		Usage:   "-ckpt MODEL [-prompt TEXT] [flags]",
		Details: "A model's generation_config.json gives the defaults of -temperature, -top-k and -top-p.\n\n" + modelarg.Help,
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
			f.CountVar(&s.request.Tokens, "n", 100, 0, "generate at most `N` tokens; 512 for an answer")
			f.StringsVar(&s.request.Stop, "stop", "end before `TEXT`; may be repeated")
			f.BoolVar(&s.request.PastEnd, "ignore-eot", false, "go on after a token that ends the text")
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
	case s.flags.Given("tokenizer") && s.tokenizer == "":
		return cli.Usagef("-tokenizer is empty")
	case s.flags.Given("system") && !s.chat:
		return cli.Usagef("-system needs -chat")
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
	if err := gpu.CheckMemory(s.model, s.memory(file), file.WeightBytes(), "use a smaller model or fewer tokens"); err != nil {
		return err
	}
	if gpu != nil && !env.JSON {
		env.Notef("on %v", gpu)
	}
	model, err := file.Model(ctx)
	if err != nil {
		return err
	}
	newDecoder := func() sampling.Decoder { return file.Recipe.Config.NewDecoder(model, runtime) }
	if conversation != nil {
		conversation.newDecoder = newDecoder
		return conversation.hold(ctx)
	}
	_, err = s.generate(ctx, env, newDecoder(), t, s.request)
	return err
}

// prepare starts a conversation, or encodes the text to continue.
func (s *settings) prepare(env *cli.Env, t *tokenizer.Tokenizer, model arch.Recipe) (_ *conversation, err error) {
	if !s.chat {
		s.request.Prompt, err = encodePrompt(env, s.prompt, t, model)
		return nil, err
	}
	if !s.flags.Given("n") {
		s.request.Tokens = chatTokens
	}
	s.request.TrimSpace = true
	return s.newConversation(env, t, model.Config.RowLimit().Longest)
}

// memory is about how many bytes the weights, the key-value cache and a block's activations take.
func (s *settings) memory(file *modelfile.File) float64 {
	m := file.Recipe.Sizes()
	tokens := min(float64(len(s.request.Prompt))+float64(s.request.Tokens), float64(m.Context))
	block := file.Recipe.Config.BlockCost(tokens, tokens)
	return file.WeightBytes() + 4*(float64(m.Layers)*block.Cached+block.Saved)
}

// takeDefaults gives the model's own sampling settings to the flags that were not given.
func (s *settings) takeDefaults(file *modelfile.File) error {
	r, given := &s.request, s.flags.Given
	if given("temperature") && (r.Temperature == 0 || given("top-k") && given("top-p")) {
		return nil
	}
	own, err := file.Bundle.Sampling()
	if err != nil {
		return fmt.Errorf("%s: %w", file.Name, err)
	}
	if own.Temperature != nil && !given("temperature") {
		r.Temperature = *own.Temperature
	}
	if own.TopK != nil && !given("top-k") {
		r.TopK = *own.TopK
	}
	if own.TopP != nil && !given("top-p") {
		r.TopP = *own.TopP
	}
	// Any flag of sampling asks for it.
	if own.Sample != nil && !*own.Sample && !slices.ContainsFunc([]string{"temperature", "top-k", "top-p", "seed"}, given) {
		r.Temperature = 0
	}
	return nil
}
