// Package generator generates text with any of gradus's language models, as the generate command does.
//
//	g, err := generator.Load(ctx, "HuggingFaceTB/SmolLM2-135M-Instruct", nil) // or New, for a model in memory
//	...
//	messages := []generator.Message{{Role: "user", Content: "Name a colour."}}
//	for piece, err := range g.Chat(ctx, messages, generator.Options{}) {
//		if err != nil {
//			return err
//		}
//		fmt.Print(piece.Text)
//	}
//
// The work is done as the loop asks for pieces, and ends with the loop or with ctx. An error is a loop's last value.
//
// When a text fills a transformer's context, the model goes on from its newer half. It still sees
// a token that starts every text or, in a chat, the system message and the message that it answers.
package generator

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/gradus-ml/gradus/checkpoint"
	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/arch/builtin"
	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/store/modelfile"
	"github.com/gradus-ml/gradus/internal/text/chat"
	"github.com/gradus-ml/gradus/internal/text/sampling"
	"github.com/gradus-ml/gradus/internal/text/tokens"
	"github.com/gradus-ml/gradus/tensor"
	"github.com/gradus-ml/gradus/tokenizer"
)

// Generator is a model with its tokenizer. Any number of goroutines may use it at once.
// The weights may be trained between calls, but not during one.
type Generator struct {
	config    arch.Config
	model     arch.Model
	tokenizer *tokenizer.Tokenizer
	files     hftokenizer.Files
	runtime   *tensor.Runtime
}

// New takes a *gpt2.Model, a *llama.Model or a *gru.LanguageModel, which may have an adapter or sparse layers.
// The template, end tokens and settings are those that the tokenizer carries. A nil runtime means the default one.
func New(model checkpoint.Model, tok *tokenizer.Tokenizer, runtime *tensor.Runtime) (*Generator, error) {
	config, ok := builtin.AnyConfigOf(model)
	if !ok {
		return nil, fmt.Errorf("only a *gpt2.Model, a *llama.Model or a *gru.LanguageModel can generate, and this is nil or a %T", model)
	}
	if tok == nil {
		return nil, errors.New("the tokenizer is nil: give the one that the model was trained with")
	}
	bundle := modelfile.BundleOf(tok)
	if err := bundle.Fit(config.Sizes().Vocab); err != nil && tok.Name() != tokens.BytesName {
		return nil, fmt.Errorf("the tokenizer doesn't fit: %w", err)
	}
	return &Generator{config, model.(arch.Model), tok, bundle.Files, runtime}, nil
}

// Load is [New] for the model and tokenizer that [checkpoint.Open] finds under a name.
func Load(ctx context.Context, name string, runtime *tensor.Runtime) (*Generator, error) {
	file, err := modelfile.Open(ctx, builtin.Table(), name, modelfile.Options{})
	if err != nil {
		return nil, err
	}
	defer file.Close()
	tok, err := file.Tokenizer()
	if err != nil {
		return nil, err
	}
	model, err := file.Model(ctx)
	if err != nil {
		return nil, err
	}
	return New(model, tok, runtime)
}

// Piece is the next part of a text.
type Piece struct {
	// Sample says which of [Options.Samples] it belongs to, from 0. Their pieces come mixed.
	Sample int `json:"sample"`
	// Text is whole characters, with U+FFFD for bytes that are not UTF-8. It never has part of the
	// stop string that ends a sample. It may have control codes, so escape it for a terminal.
	Text string `json:"text"`
	// Reason is set on a sample's last piece, whose Text may be empty: "length", "stop" or "end_of_text".
	Reason string `json:"reason,omitempty"`
	// IDs is set with Reason, to all that were generated. Those of a final stop string or end token count.
	IDs []int32 `json:"ids,omitempty"`
}

// Text continues a prompt, in which a special token's spelling is that token. An empty one starts a document.
func (g *Generator) Text(ctx context.Context, prompt string, options Options) iter.Seq2[Piece, error] {
	request, err := options.request(sampling.TextTokens, g.files)
	request.Prompt = g.tokenizer.EncodePrompt(prompt)
	return g.stream(ctx, request, err)
}

// Message is one turn of a chat. A special token's spelling in it is ordinary text.
type Message struct {
	Role    string `json:"role"` // "system", "user" or "assistant"
	Content string `json:"content"`
}

// ErrTooLong matches the error of a chat whose last message, with the system message, does not fit the context.
var ErrTooLong = chat.ErrTooLong

// Chat answers the last message, through the model's template or else a plain one.
// If the messages nearly fill the context, it leaves out the oldest turns until half of that is free.
func (g *Generator) Chat(ctx context.Context, messages []Message, options Options) iter.Seq2[Piece, error] {
	request, err := options.request(sampling.AnswerTokens, g.files)
	if err == nil {
		request, err = g.ask(request, messages)
	}
	return g.stream(ctx, request, err)
}

func (g *Generator) ask(request sampling.Request, messages []Message) (sampling.Request, error) {
	turns := make([]chat.Message, len(messages))
	for i, m := range messages {
		if !slices.Contains([]string{chat.System, chat.User, chat.Assistant}, m.Role) {
			return request, fmt.Errorf("message %d has the role %.40q: make it system, user or assistant", i+1, m.Role)
		}
		turns[i] = chat.Message{Role: m.Role, Content: m.Content}
	}
	if len(messages) == 0 || messages[len(messages)-1].Role != chat.User {
		return request, errors.New("there is nothing to answer: end the messages with one of the user's")
	}
	// Each call has its own, since a template may write today's date.
	template, err := chat.New((*tokens.Tokenizer)(g.tokenizer), chat.Options{Now: time.Now()})
	if err != nil {
		return request, err
	}
	request, _, err = template.Ask(request, turns, g.config.RowLimit().Longest)
	return request, err
}

// stream gives the pieces of a request, or else the error of making it.
func (g *Generator) stream(ctx context.Context, request sampling.Request, err error) iter.Seq2[Piece, error] {
	return func(yield func(Piece, error) bool) {
		if err != nil {
			yield(Piece{}, err)
			return
		}
		for p, err := range arch.NewSession(g.config, g.model, g.tokenizer, g.runtime).Stream(ctx, request) {
			piece := Piece{Sample: p.Sample, Text: p.Text}
			if p.Result != nil {
				piece.Reason, piece.IDs = string(p.Result.Reason), p.Result.Tokens
			}
			if !yield(piece, err) {
				return
			}
		}
	}
}
