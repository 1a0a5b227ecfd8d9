package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/text/chat"
	"github.com/gradus-ml/gradus/internal/text/sampling"
	"github.com/gradus-ml/gradus/internal/text/textio"
	"github.com/gradus-ml/gradus/internal/text/tokens"
	"github.com/gradus-ml/gradus/tokenizer"
)

// chatTokens is the default of -n for an answer, which ends by itself.
const chatTokens = 512

// conversation is the turns so far.
type conversation struct {
	*settings
	env        *cli.Env
	template   *chat.Template
	vocabulary answerEnds
	context    int // the most tokens that the model sees
	messages   []chat.Message

	newDecoder func() sampling.Decoder
	decoder    sampling.Decoder
	read       []int32 // by decoder
}

// answerEnds is a tokenizer that also stops where its template ends a turn.
type answerEnds struct {
	*tokenizer.Tokenizer
	ends []int32
}

func (v answerEnds) EndIDs() []int32 { return v.ends }

func (s *settings) newConversation(env *cli.Env, t *tokenizer.Tokenizer, context int) (*conversation, error) {
	template, err := chat.New((*tokens.Tokenizer)(t), chat.Options{Now: time.Now()})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.model, err)
	}
	if (*tokens.Tokenizer)(t).ChatTemplate() == "" {
		env.Notef("%s has no chat template, so it is given a plain one that it was not trained on", cli.OneLine(s.model))
	}
	c := &conversation{settings: s, env: env, template: template, vocabulary: answerEnds{t, template.EndIDs()}, context: context}
	if s.flags.Given("system") {
		c.messages = []chat.Message{{Role: chat.System, Content: s.system}}
	}
	if s.flags.Given("prompt") || s.promptFile != "" { // now, so that the memory is checked for it
		if s.promptFile != "" {
			s.prompt = strings.TrimRight(s.prompt, "\n") // An editor's last line break is no part of the message.
		}
		err = c.ask(s.prompt)
	}
	return c, err
}

// hold answers the prompt or, without one, each line of standard input.
func (c *conversation) hold(ctx context.Context) error {
	if c.flags.Given("prompt") || c.promptFile != "" {
		return c.answer(ctx)
	}
	typed := cli.IsTerminal(c.env.Stdin)
	if typed {
		c.env.Notef("type a message and press Enter; Ctrl-D ends the conversation")
	}
	input, head := bufio.NewReader(c.env.Stdin), []byte(nil)
	if !typed {
		_, _ = input.Peek(1) // Waiting for more would stall a program that waits for its answer.
		head, _ = input.Peek(input.Buffered())
	}
	encoding, _ := textio.UTF8.OrMarked(head)
	lines := bufio.NewScanner(textio.NewReader(input, encoding, textio.EndsLinesWithCR(textio.Preview(head, encoding))))
	lines.Buffer(nil, maxPrompt)
	for {
		if typed {
			fmt.Fprint(c.env.Stderr, "> ")
		}
		if !lines.Scan() {
			break
		}
		if line := strings.TrimSpace(lines.Text()); line != "" {
			if err := c.ask(line); err != nil {
				return err
			}
			if err := c.answer(ctx); err != nil {
				return err
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("standard input has a line longer than the %s that a message may be", cli.FormatSize(maxPrompt))
	} else if lines.Err() != nil {
		return fmt.Errorf("standard input: %w", lines.Err())
	}
	return nil
}

func (c *conversation) ask(question string) (err error) {
	c.messages = append(c.messages, chat.Message{Role: chat.User, Content: question})
	c.request.Prompt, err = c.fittingPrompt()
	return err
}

func (c *conversation) answer(ctx context.Context) error {
	if len(c.read) == 0 || len(c.read) >= len(c.request.Prompt) || !slices.Equal(c.read, c.request.Prompt[:len(c.read)]) {
		c.decoder, c.read = c.newDecoder(), nil
	}
	request := c.request
	request.Tokens = min(request.Tokens, c.context-len(request.Prompt)+1)
	request.Seed += uint64(len(c.messages) / 2) // or the same question would get the same draws
	result, err := c.generate(ctx, c.env, &resumed{c, len(c.read)}, c.vocabulary, request)
	if result.Reason == sampling.Length && !c.env.JSON {
		c.env.Notef("the answer was cut at %d tokens: see -n", len(result.Tokens))
	}
	c.messages = append(c.messages, chat.Message{Role: chat.Assistant, Content: result.Text})
	return err
}

// fittingPrompt forgets the oldest turns, until the context has room for an answer.
func (c *conversation) fittingPrompt() ([]int32, error) {
	oldest := slices.IndexFunc(c.messages, func(m chat.Message) bool { return m.Role == chat.User })
	for forgotten := false; ; forgotten = true {
		ids, err := c.template.Prompt(chat.Conversation{Messages: c.messages})
		switch last := oldest == len(c.messages)-1; {
		case err != nil:
			return nil, fmt.Errorf("%s: %w", c.model, err)
		case last && len(ids) > c.context:
			return nil, fmt.Errorf("the message makes a prompt of %d tokens, and the model sees at most %d: shorten it", len(ids), c.context)
		case last || len(ids)+min(c.request.Tokens, c.context/4) <= c.context:
			if forgotten {
				c.env.Notef("the context is full, so the model no longer sees the oldest turns")
			}
			return ids, nil
		}
		c.messages = slices.Delete(c.messages, oldest, oldest+2)
	}
}

// resumed is the conversation's decoder, which has read the start of the prompt in earlier turns.
type resumed struct {
	*conversation
	known int
}

func (r *resumed) Next(ctx context.Context, ids []int32) ([]float32, error) {
	ids, r.known = ids[r.known:], 0
	r.read = append(r.read, ids...)
	return r.decoder.Next(ctx, ids)
}
