// Package chat turns conversations into token ids, through a model's Jinja template, and marks those to train on.
package chat

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/ardanlabs/jinja"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/text/textio"
	"github.com/gradus-ml/gradus/internal/text/tokens"
)

// plain is for a model with no template. Its generation prompt ends before a space, where every tokenizer ends a word.
const plain = `{% for message in messages %}` +
	`{% if message['role'] == 'assistant' %}{{ 'Assistant: ' + message['content'] + eos_token }}` +
	`{% else %}{{ message['role'] | capitalize + ': ' + message['content'] + '\n\n' }}{% endif %}` +
	`{% endfor %}{% if add_generation_prompt %}{{ 'Assistant:' }}{% endif %}`

// fixedDate is what a template takes for today, so that a resumed run sees the same tokens. Llama 3's templates fall back on this one.
var fixedDate = time.Date(2024, time.July, 26, 0, 0, 0, 0, time.UTC)

// Options choose a template. The zero value gives the tokenizer's own, or else a plain one.
type Options struct {
	Source string    // another template
	Name   string    // of its file, for errors
	Now    time.Time // for strftime_now; zero means a fixed date
}

// A Template is safe for concurrent use.
type Template struct {
	tokenizer    *tokens.Tokenizer
	name, source string
	compiled     *jinja.Template
	variables    keywords
	time         time.Duration
	ends         []int32 // the special tokens that end an answer; the template's own comes first
}

// New compiles a template, and tries it on a short conversation. Errors name its file.
func New(tokenizer *tokens.Tokenizer, options Options) (*Template, error) {
	return newTemplate(tokenizer, options, maxTime)
}

func newTemplate(tokenizer *tokens.Tokenizer, options Options, limit time.Duration) (*Template, error) {
	t := &Template{tokenizer: tokenizer, name: "the chat template", source: options.Source, time: limit}
	file := options.Name
	switch {
	case t.source != "":
	case tokenizer.ChatTemplate() != "":
		t.source, file = tokenizer.ChatTemplate(), templateFile(tokenizer.Files())
	case len(tokenizer.StartIDs()) > 0:
		t.source, t.name = "{{ bos_token }}"+plain, "the plain chat template"
	default:
		t.source, t.name = plain, "the plain chat template"
	}
	if file != "" {
		t.name += " in " + file
	}
	t.source = strings.TrimPrefix(t.source, textio.ByteOrderMark)
	if err := t.compile(); err != nil {
		return nil, t.fault(err)
	}
	t.variables = roleVariables(tokenizer, t.source)
	now := cmp.Or(options.Now, fixedDate)
	t.variables["strftime_now"] = jinja.NewCallable("strftime_now", func(args arguments, _ keywords) (jinja.Value, error) {
		return jinja.NewString(strftime(now, str(args[0]))), nil
	})
	t.variables["raise_exception"] = jinja.NewCallable("raise_exception", func(args arguments, _ keywords) (jinja.Value, error) {
		return jinja.None(), refusal(str(argument(args, nil, 0, "")))
	})
	if err := t.findEnds(); err != nil {
		return nil, err
	}
	return t, nil
}

func templateFile(files hftokenizer.Files) string {
	for _, name := range []string{"chat_template.jinja", hftokenizer.ConfigFile, "chat_template.json"} {
		if files[name] != nil && (name != hftokenizer.ConfigFile || strings.Contains(string(files[name]), `"chat_template"`)) {
			return name
		}
	}
	return ""
}

// Source returns the template's text, to store with a model that is trained with it.
func (t *Template) Source() string { return t.source }

// EndIDs returns every id that ends an answer: first the one that the template writes, and then the tokenizer's.
func (t *Template) EndIDs() []int32 {
	ids := []int32{t.ends[0]}
	for _, id := range t.tokenizer.EndIDs() {
		if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// A refusal is a template's own word on a conversation.
type refusal string

func (r refusal) Error() string { return string(r) }

func (t *Template) fault(cause error) error {
	if r, ok := errors.AsType[refusal](cause); ok {
		return fmt.Errorf("%s refuses the conversation (%.200s); mend that, or use another template", t.name, string(r))
	}
	return fmt.Errorf("%s: %.300s; mend it, or use another template", t.name, cause.Error())
}

// recoverFault turns a panic into an error: the library and our functions use a template's arguments unchecked.
func recoverFault(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("it has an expression that can't be evaluated (%v)", cause)
	}
}

func (t *Template) compile() (err error) {
	defer recoverFault(&err)
	if len(t.source) > maxSource {
		return fmt.Errorf("it is longer than the limit of %d KiB", maxSource>>10)
	}
	if !utf8.ValidString(t.source) {
		return errors.New("it is not UTF-8 text")
	}
	source, err := rewrite(t.source)
	if err == nil {
		t.compiled, err = jinja.Compile(source)
	}
	return err
}

// roleVariables returns bos_token and the like.
func roleVariables(tokenizer *tokens.Tokenizer, source string) keywords {
	variables := keywords{}
	var config map[string]json.RawMessage
	if tokenizer.Name() != tokens.GPT2Name && tokenizer.Name() != tokens.BytesName {
		_ = textio.UnmarshalJSON(tokenizer.Files()[hftokenizer.ConfigFile], &config) // it may be missing
	}
	for name, id := range tokenizer.Roles() {
		// The tokenizer falls back on config.json's ids, but transformers gives a template no token that is null here.
		if id == tokens.None || !strings.Contains(source, name) || string(config[name]) == "null" && name != "eos_token" {
			continue
		}
		spelling, _ := tokenizer.Decode([]int32{id})
		variables[name] = jinja.NewString(cmp.Or(tokenizer.Marker(id), string(spelling)))
	}
	return variables
}

func strftime(now time.Time, format string) string {
	var pairs []string
	for code, layout := range map[string]string{
		"%Y": "2006", "%y": "06", "%m": "01", "%-m": "1", "%d": "02", "%-d": "2", "%e": "_2", "%j": "002", "%B": "January", "%b": "Jan",
		"%A": "Monday", "%a": "Mon", "%H": "15", "%I": "03", "%M": "04", "%S": "05", "%p": "PM", "%F": time.DateOnly, "%T": time.TimeOnly, "%%": "%",
	} {
		pairs = append(pairs, code, now.Format(layout))
	}
	return strings.NewReplacer(pairs...).Replace(format)
}

// A call is what a template is run on. Its strings are escaped.
type call struct {
	messages []jinja.Value
	tools    jinja.Value
	prompt   bool // add the generation prompt
	marks    bool // write startMark and endMark around each {% generation %} block
}

// These are noncharacters, which tokens.Escape keeps out of messages.
const (
	startMark = string(tokens.EscapeMark + 1)
	endMark   = string(tokens.EscapeMark + 2)
	standIn   = string(tokens.EscapeMark + 3) // for an answer, to find its place
)

func (t *Template) render(c call) (string, error) {
	variables := maps.Clone(t.variables)
	variables["messages"], variables["add_generation_prompt"] = jinja.NewList(c.messages), jinja.NewBool(c.prompt)
	variables["tools"], variables["documents"] = jinja.None(), jinja.None()
	if c.tools.IsTruthy() {
		variables["tools"] = c.tools
	}
	if c.marks {
		variables["__start"], variables["__end"] = jinja.NewString(startMark), jinja.NewString(endMark)
	}
	b := budget{time: t.time, bytes: spareBytes + growth*(sizeOf(variables["messages"], maxBytes, 0)+sizeOf(c.tools, maxBytes, 0))}
	b.define(variables)
	text, err := func() (_ string, err error) {
		defer recoverFault(&err)
		return t.compiled.RenderValues(variables)
	}()
	if err != nil {
		return "", t.fault(err)
	}
	return text, nil
}

// findEnds learns which token the template writes after an answer, in the middle of a conversation and at its end.
func (t *Template) findEnds() error {
	const question, answer = "Which is first?", "That one is"
	turns := []Message{{Role: User, Content: question}, {Role: Assistant, Content: answer}}
	c, err := t.prepare(Conversation{Messages: slices.Concat(turns, turns)})
	if err != nil {
		return err
	}
	text, err := t.render(c)
	if err != nil {
		return err
	}
	parts := strings.Split(text, answer)
	if len(parts) < 3 || !strings.Contains(parts[0], question) {
		return t.fault(errors.New("it does not write the content of each message"))
	}
	middle, _, _ := strings.Cut(parts[1], question)
	known := t.tokenizer.EndIDs()
	for _, after := range []string{middle, parts[len(parts)-1]} {
		ids := slices.DeleteFunc(t.tokenizer.Encode(after), func(id int32) bool { return t.tokenizer.Marker(id) == "" })
		if len(ids) == 0 {
			return t.fault(errors.New("it does not end each answer with one of the tokenizer's special tokens, such as eos_token, so the model could not learn to stop"))
		}
		end := ids[max(0, slices.IndexFunc(ids, func(id int32) bool { return slices.Contains(known, id) }))]
		if len(t.ends) > 0 && slices.Contains(ids, t.ends[0]) {
			end = t.ends[0]
		}
		t.ends = append([]int32{end}, t.ends...)
	}
	t.ends = append(t.ends, slices.DeleteFunc(known, func(id int32) bool { return t.tokenizer.Marker(id) == "" })...)
	return nil
}
