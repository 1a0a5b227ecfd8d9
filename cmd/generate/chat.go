package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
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

// conversation is the turns so far.
type conversation struct {
	*settings
	env      *cli.Env
	template *chat.Template
	context  int // the most tokens that the model sees
	messages []chat.Message
	asked    sampling.Request // for the answer to the last message
}

func (s *settings) newConversation(env *cli.Env, t *tokenizer.Tokenizer, context int) (*conversation, error) {
	template, err := chat.New((*tokens.Tokenizer)(t), chat.Options{Now: time.Now()})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.model, err)
	}
	if (*tokens.Tokenizer)(t).ChatTemplate() == "" {
		env.Notef("%s has no chat template, so it is given a plain one that it was not trained on", cli.OneLine(s.model))
	}
	c := &conversation{settings: s, env: env, template: template, context: context}
	if s.flags.Given("system") {
		c.messages = []chat.Message{{Role: chat.System, Content: s.system}}
		if _, _, err := c.with(""); errors.Is(err, chat.ErrTooLong) {
			return nil, fmt.Errorf("-system: %w", err)
		}
	}
	if s.hasPrompt() { // now, so that the memory is checked for it
		if s.promptFile != "" {
			s.prompt = strings.TrimRight(s.prompt, "\n") // An editor's last line break is no part of the message.
		}
		err = c.ask(s.prompt)
		s.request.Prompt = c.asked.Prompt
	}
	return c, err
}

// hold answers the prompt or, without one, each line of standard input.
func (c *conversation) hold(ctx context.Context) error {
	if c.hasPrompt() {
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
	lines := bufio.NewReaderSize(textio.NewReader(input, encoding, textio.EndsLinesWithCR(textio.Preview(head, encoding))), maxPrompt)
	for more := true; more; {
		if typed {
			fmt.Fprint(c.env.Stderr, "> ")
		}
		line, err := lines.ReadSlice('\n')
		message, overflows := strings.TrimSpace(string(line)), errors.Is(err, bufio.ErrBufferFull)
		for skipped := 0; errors.Is(err, bufio.ErrBufferFull) && skipped < maxSkipped; skipped += len(line) {
			line, err = lines.ReadSlice('\n')
		}
		switch more = err == nil; {
		case errors.Is(err, bufio.ErrBufferFull):
			return fmt.Errorf("standard input has no line break in %s: give it a message on each line", cli.FormatSize(maxSkipped))
		case err != nil && !errors.Is(err, io.EOF):
			return fmt.Errorf("standard input: %w", err)
		case overflows:
			err = c.refuse(fmt.Errorf("%w: a line may have at most %s; shorten it", chat.ErrTooLong, cli.FormatSize(maxPrompt)))
		default:
			err = c.turn(ctx, message)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// maxSkipped ends input that is one endless line.
const maxSkipped = 64 * maxPrompt

func (c *conversation) turn(ctx context.Context, message string) error {
	if message == "" {
		return nil
	}
	if err := c.ask(message); errors.Is(err, chat.ErrTooLong) {
		return c.refuse(err)
	} else if err != nil {
		return err
	}
	return c.answer(ctx)
}

// refuse leaves a message out. It still gets a line of JSON, for a program that waits for one.
func (c *conversation) refuse(cause error) error {
	c.env.Warnf("%v", cause)
	if !c.env.JSON {
		return nil
	}
	return c.printJSON(c.env, sampling.Result{Reason: "too_long"}, 0)
}

// with returns the request for an answer to one more message, and the messages that the model would see.
func (c *conversation) with(question string) (sampling.Request, []chat.Message, error) {
	return c.template.Ask(c.request, append(slices.Clip(c.messages), chat.Message{Role: chat.User, Content: question}), c.context)
}

func (c *conversation) ask(question string) error {
	request, kept, err := c.with(question)
	if errors.Is(err, chat.ErrTooLong) {
		return err
	} else if err != nil {
		return fmt.Errorf("%s: %w", c.model, err)
	}
	if dropped := len(c.messages) + 1 - len(kept); dropped > 0 {
		c.request.Seed += uint64(dropped / 2) // Each turn has draws of its own, also once the oldest are gone.
		c.env.Notef("the context is full, so the model no longer sees the oldest turns")
	}
	c.asked, c.messages = request, kept
	return nil
}

func (c *conversation) answer(ctx context.Context) error {
	text, err := c.generate(ctx, c.env, c.asked)
	c.messages = append(c.messages, chat.Message{Role: chat.Assistant, Content: text})
	return err
}
