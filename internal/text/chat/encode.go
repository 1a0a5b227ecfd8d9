package chat

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ardanlabs/jinja"

	"github.com/gradus-ml/gradus/internal/text/tokens"
)

// The usual roles.
const (
	System    = "system"
	User      = "user"
	Assistant = "assistant"
)

// The limits of a conversation. The template runs once for each answer.
const (
	maxMessages = 2000
	maxBytes    = 16 << 20
)

// A Message is one turn.
type Message struct {
	Role, Content string
	Untrained     bool // an answer that is only there to be read

	fields *jinja.Dict // those of its record, such as tool_calls
}

// A Conversation is what a template is given.
type Conversation struct {
	Messages []Message

	tools jinja.Value
}

// An Example is token ids to train on.
type Example struct {
	IDs     []int32
	Trained []bool // for each id, whether predicting it counts. The first never does.
	Prompt  int    // generation of the first trained answer starts from IDs[:Prompt]
}

// TrainAll marks every id that can be predicted.
func (e Example) TrainAll() {
	for i := range e.Trained {
		e.Trained[i] = i > 0
	}
}

// prepare checks a conversation, and escapes the special tokens' spellings in it.
func (t *Template) prepare(conversation Conversation) (call, error) {
	if n := len(conversation.Messages); n == 0 || n > maxMessages {
		return call{}, fmt.Errorf("the conversation has %d messages, and must have from 1 to %d; split or remove it", n, maxMessages)
	}
	c := call{tools: t.escape(conversation.tools)}
	if c.tools.IsTruthy() && !strings.Contains(t.source, "tools") {
		return c, fmt.Errorf("the conversation has tools, which %s would leave out; remove them, or use another template", t.name)
	}
	for _, m := range conversation.Messages {
		value := m.value()
		if value.AsDict().Data["tool_calls"].IsTruthy() && !strings.Contains(t.source, "tool_calls") {
			return c, fmt.Errorf("the conversation has tool_calls, which %s would leave out; remove them, or use another template", t.name)
		}
		c.messages = append(c.messages, t.escape(value))
	}
	if sizeOf(jinja.NewList(c.messages), maxBytes, 0)+sizeOf(c.tools, maxBytes, 0) > maxBytes {
		return c, fmt.Errorf("the conversation is longer than the limit of %d MiB; split or remove it", maxBytes>>20)
	}
	return c, nil
}

func (m Message) value() jinja.Value {
	value := jinja.NewDict()
	fields := value.AsDict()
	fields.Set("role", jinja.NewString(m.Role))
	fields.Set("content", jinja.NewString(m.Content))
	if m.fields != nil {
		for _, key := range m.fields.Keys {
			if field := m.fields.Data[key]; !fields.Has(key) && !field.IsNone() { // a table has null for what a message lacks
				fields.Set(key, field)
			}
		}
	}
	return value
}

func (t *Template) escape(v jinja.Value) jinja.Value {
	switch {
	case v.IsString():
		return jinja.NewString(t.tokenizer.Escape(v.AsString()))
	case v.IsList():
		items := make([]jinja.Value, v.AsList().Len())
		for i := range items {
			items[i] = t.escape(v.AsList().Get(i))
		}
		return jinja.NewList(items)
	case v.IsDict():
		object := jinja.NewDict()
		for _, key := range v.AsDict().Keys {
			object.AsDict().Set(t.tokenizer.Escape(key), t.escape(v.AsDict().Data[key]))
		}
		return object
	}
	return v
}

func (t *Template) encode(text string) []int32 {
	return t.tokenizer.Append(nil, text, tokens.Options{Escaped: true})
}

// encodePrompt returns ids that stay the same when a word follows. So it leaves out spaces at the
// end, which join that word, and reads line breaks as it would before one.
func (t *Template) encodePrompt(text string) []int32 {
	text = strings.TrimRight(text, " \t")
	if !strings.HasSuffix(text, "\n") {
		return t.encode(text)
	}
	ids := t.encode(text + "A")
	return ids[:max(0, len(ids)-1)]
}

// countPrompt returns how many of ids, which start with a prompt's text, belong to that prompt.
func (t *Template) countPrompt(text string, ids []int32) int {
	prompt := t.encodePrompt(text)
	n := shared(prompt, ids)
	if n < len(prompt) { // what follows is no word, and its line breaks may be read as at an end
		return max(n, shared(t.encode(text), ids))
	}
	return n
}

// Prompt returns the ids from which to generate the next answer.
func (t *Template) Prompt(conversation Conversation) ([]int32, error) {
	c, err := t.prepare(conversation)
	if err != nil {
		return nil, err
	}
	c.prompt = true
	text, err := t.render(c)
	return t.encodePrompt(text), err
}

// Encode returns the ids of transformers' apply_chat_template, but a special token's spelling in a
// message stays text. Of each answer it marks those after the generation prompt, up to and with the end token.
func (t *Template) Encode(conversation Conversation) (Example, error) {
	c, err := t.prepare(conversation)
	if err != nil {
		return Example{}, err
	}
	text, err := t.render(c)
	if err != nil {
		return Example{}, err
	}
	gaps, err := t.gaps(c, text)
	if err != nil {
		return Example{}, err
	}
	e := Example{IDs: t.encode(text)}
	e.Trained = make([]bool, len(e.IDs))

	// The last answer's end token, in the text and in the ids. No token reaches across it, so only what follows is encoded again.
	var offset, index int
	before := func(position int) int { return index + t.countPrompt(text[offset:position], e.IDs[index:]) }
	for i, m := range conversation.Messages {
		if m.Role != Assistant || m.Untrained {
			continue
		}
		start, err := t.answerStart(c, i, text)
		if err != nil {
			return Example{}, err
		}
		lost := func() error {
			return fmt.Errorf("%s does not write message %d as an answer with an end token of its own; mend the conversation, or use another template", t.name, i+1)
		}
		if start < offset || start == offset && offset > 0 {
			return Example{}, lost()
		}
		first := before(start)
		count := slices.IndexFunc(e.IDs[first:], func(id int32) bool { return slices.Contains(t.ends, id) })
		if count < 0 {
			return Example{}, lost()
		}
		last := first + count
		end := start + strings.Index(text[start:], t.tokenizer.Marker(e.IDs[last]))
		if end < start {
			return Example{}, lost()
		}
		for j := max(first, 1); j <= last; j++ {
			e.Trained[j] = true
		}
		for _, gap := range gaps {
			if from, to := max(gap[0], start), min(gap[1], end); from < to {
				clear(e.Trained[min(before(from), before(to)):min(before(to), last)])
			}
		}
		if e.Prompt == 0 {
			e.Prompt = first
		}
		offset, index = end, last
	}
	return e, nil
}

// shared returns the length of the longest prefix of both.
func shared[T comparable](a, b []T) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// answerStart returns where message i starts in the text of the whole conversation.
func (t *Template) answerStart(c call, i int, text string) (int, error) {
	if i > 0 {
		prompt, err := t.render(call{messages: c.messages[:i], tools: c.tools, prompt: true})
		if err != nil || strings.HasPrefix(text, prompt) {
			return len(prompt), err
		}
	}
	// The template writes the turns so far in another way once more follow. Another answer in this place shows where it goes.
	c.messages = slices.Clone(c.messages)
	c.messages[i] = Message{Role: Assistant, Content: standIn}.value()
	other, err := t.render(c)
	if err != nil || !strings.Contains(other, standIn) {
		return -1, err
	}
	start := shared([]byte(text), []byte(other))
	for start > 0 && start < len(text) && !utf8.RuneStart(text[start]) {
		start--
	}
	return start, nil
}

// gaps returns the ranges of text that lie outside the template's {% generation %} blocks, if it has any.
func (t *Template) gaps(c call, text string) (gaps [][2]int, err error) {
	if !strings.Contains(t.source, "endgeneration") {
		return nil, nil
	}
	c.marks = true
	marked, err := t.render(c)
	if err != nil {
		return nil, err
	}
	if strings.NewReplacer(startMark, "", endMark, "").Replace(marked) != text {
		return nil, t.fault(errors.New("it alters the text of a {% generation %} block after writing it"))
	}
	position := 0
	for part := range strings.SplitSeq(marked, endMark) {
		outside, inside, _ := strings.Cut(part, startMark)
		gaps = append(gaps, [2]int{position, position + len(outside)})
		position += len(outside) + len(strings.ReplaceAll(inside, startMark, ""))
	}
	return gaps, nil
}

// Complete returns a prompt and its completion with no template, and then the end token. The prompt keeps the ids that it has
// by itself, since generation starts from those. Special tokens' spellings are those tokens, unless literal is set.
func Complete(tokenizer *tokens.Tokenizer, prompt, completion string, literal bool) (Example, error) {
	end := tokenizer.Roles()["eos_token"]
	if end == tokens.None {
		return Example{}, errors.New("the tokenizer has no end token to put after a completion; give it an eos_token")
	}
	if len(prompt)+len(completion) > maxBytes {
		return Example{}, fmt.Errorf("the example is longer than the limit of %d MiB; split or remove it", maxBytes>>20)
	}
	options := tokens.Options{Literal: literal}
	own, ids := tokenizer.Append(nil, prompt, options), tokenizer.Append(nil, prompt+completion, options)
	if shared(own, ids) < len(own) {
		options.Continued = true
		ids = tokenizer.Append(slices.Clone(own), completion, options)
	}
	if len(ids) == len(own) || ids[len(ids)-1] != end {
		ids = append(ids, end)
	}
	start := tokenizer.StartIDs()
	if shared(start, own) == len(start) {
		start = nil
	}
	if len(start)+len(own) == 0 {
		start = []int32{end} // as before a document, so that the first token can be predicted
	}
	e := Example{IDs: append(start, ids...), Prompt: len(start) + len(own)}
	e.Trained = make([]bool, len(e.IDs))
	for i := e.Prompt; i < len(e.IDs); i++ {
		e.Trained[i] = true
	}
	return e, nil
}
