package chat

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
)

// A Schema names the fields of a record that hold a conversation: a list of messages, or a prompt and its answer.
type Schema struct {
	Messages, Prompt, Answer string

	input string // follows the prompt, after a blank line
	bare  bool   // strings are joined with no template
}

var schemas = []Schema{
	{Messages: "messages"},
	{Messages: "conversations"},
	{Messages: "conversation"},
	{Prompt: "instruction", Answer: "output", input: "input"},
	{Prompt: "prompt", Answer: "completion", bare: true},
}

func has(names []string, field string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, field) })
}

// Recognize returns the schema of a record that has these fields.
func Recognize(names []string) (Schema, bool) {
	for _, s := range schemas {
		if has(names, cmp.Or(s.Messages, s.Prompt)) && has(names, cmp.Or(s.Messages, s.Answer)) {
			return s, true
		}
	}
	return Schema{}, false
}

// Columns returns a field of each schema, to find a table's header by.
func Columns() (names []string) {
	for _, s := range schemas {
		names = append(names, cmp.Or(s.Messages, s.Prompt))
	}
	return names
}

// Fields returns those to read of a record that has the given names.
func (s Schema) Fields(names []string) []string {
	fields := []string{s.Prompt, s.Answer}
	if s.Messages != "" {
		fields = []string{s.Messages}
	}
	var optional []string
	if slices.Contains(schemas, s) { // of one that the user names, nothing else is known
		optional = []string{"system", "tools"}
	}
	if s.input != "" {
		optional = append(optional, s.input, "history")
	}
	for _, field := range optional {
		if has(names, field) {
			fields = append(fields, field)
		}
	}
	return fields
}

// A Record is a conversation, or a prompt and its completion that take no template.
type Record struct {
	Conversation
	Bare               bool
	Prompt, Completion string
}

// String is the same for records that say the same, whatever their file's format.
func (r Record) String() string {
	w := jsonWriter{limit: math.MaxInt, sorted: true}
	for _, m := range r.Messages {
		w.value(m.value(), 0)
		fmt.Fprint(&w, m.Untrained)
	}
	if r.tools.IsTruthy() {
		w.value(r.tools, 0)
	}
	return fmt.Sprintf("%s %q %q\n", w.String(), r.Prompt, r.Completion)
}

// Texts returns what the record says, without its roles.
func (r Record) Texts() []string {
	if r.Bare {
		return []string{r.Prompt + r.Completion}
	}
	texts := make([]string, len(r.Messages))
	for i, m := range r.Messages {
		texts[i] = m.Content
	}
	return texts
}

// ErrEmpty is for a record whose messages or answer are null or empty.
var ErrEmpty = errors.New("the record has no answer")

// Parse reads a record from the JSON of its [Schema.Fields].
func (s Schema) Parse(fields map[string][]byte) (r Record, err error) {
	values := map[string]jinja.Value{}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		values[name], err = parseJSON(fields[name])
		if err != nil {
			return r, fmt.Errorf("field %q: %w", name, err)
		}
	}
	if answer := values[cmp.Or(s.Messages, s.Answer)]; !answer.IsTruthy() && !answer.IsNumber() && !answer.IsBool() {
		return r, ErrEmpty
	}
	if values["history"].IsTruthy() && str(values["history"]) != "[]" {
		return r, errors.New(`field "history" is not read, and its turns would be lost, so write them as "messages"`)
	}
	if s.Messages != "" {
		r.Messages, err = parseMessages(s.Messages, values[s.Messages])
	} else {
		r, err = s.parsePair(values)
	}
	if err != nil || r.Bare {
		return r, err
	}
	if system := values["system"]; system.IsString() && system.IsTruthy() && len(r.Messages) > 0 && r.Messages[0].Role != System {
		r.Messages = slices.Insert(r.Messages, 0, Message{Role: System, Content: system.AsString()})
	}
	r.tools = fromCell(values["tools"])
	if r.tools.IsTruthy() && !r.tools.IsList() {
		return r, errors.New(`field "tools" is not a list`)
	}
	if len(r.Messages) == 0 || saysNothing(r.Messages) {
		return r, ErrEmpty
	}
	return r, nil
}

// saysNothing reports whether there are answers to train on, and all are empty.
func saysNothing(messages []Message) (empty bool) {
	for _, m := range messages {
		if m.Role != Assistant || m.Untrained {
			continue
		}
		if m.Content != "" || m.fields != nil && m.fields.Data["tool_calls"].IsTruthy() {
			return false
		}
		empty = true
	}
	return empty
}

// fromCell returns what a string holds as JSON, which is how a table stores a list, and any other value as it is.
func fromCell(v jinja.Value) jinja.Value {
	if v.IsString() {
		if inner, err := parseJSON([]byte(v.AsString())); err == nil {
			return inner
		}
	}
	return v
}

func isMessages(v jinja.Value) bool {
	v = fromCell(v)
	if !v.IsList() || v.AsList().Len() == 0 {
		return false
	}
	first := fromCell(v.AsList().Get(0))
	return first.IsDict() && (first.AsDict().Has("role") || first.AsDict().Has("from"))
}

func (s Schema) parsePair(values map[string]jinja.Value) (r Record, err error) {
	lists := isMessages(values[s.Prompt])
	side := func(field, role string) ([]Message, error) {
		v := values[field]
		if isMessages(v) && (lists || v.IsList()) {
			return parseMessages(field, v)
		}
		text, err := parseText(field, v)
		return []Message{{Role: role, Content: text}}, err
	}
	prompt, promptErr := side(s.Prompt, User)
	answer, answerErr := side(s.Answer, Assistant)
	input, inputErr := parseText(s.input, values[s.input])
	if err := cmp.Or(promptErr, answerErr, inputErr); err != nil {
		return r, err
	}
	if s.bare && !lists && !values[s.Answer].IsList() {
		if values["system"].IsTruthy() {
			return r, errors.New(`field "system" would be lost, since strings take no template, so write the prompt and completion as messages`)
		}
		return Record{Bare: true, Prompt: prompt[0].Content, Completion: answer[0].Content}, nil
	}
	last := &prompt[len(prompt)-1]
	if last.Content != "" && input != "" {
		last.Content += "\n\n"
	}
	last.Content += input
	if !lists && last.Content == "" {
		return r, fmt.Errorf("field %q is empty", s.Prompt)
	}
	for i := range prompt {
		prompt[i].Untrained = true
	}
	r.Messages = slices.Concat(prompt, answer)
	return r, nil
}

func parseText(field string, v jinja.Value) (string, error) {
	switch {
	case v.IsString(), v.IsNumber():
		return str(v), nil
	case v.IsBool():
		return strings.ToLower(str(v)), nil
	case !v.IsTruthy(): // null, or Python's NaN
		return "", nil
	}
	return "", fmt.Errorf("field %q is neither a string nor a list of messages", field)
}

// roles has the names that records use for each role.
var roles = map[string]string{
	System: System, User: User, Assistant: Assistant, "developer": "developer", "tool": "tool", "ipython": "ipython",
	"human": User, "gpt": Assistant, "chatgpt": Assistant, "model": Assistant,
}

func parseMessages(field string, v jinja.Value) ([]Message, error) {
	v = fromCell(v)
	if !v.IsList() {
		return nil, fmt.Errorf("field %q is not a list of messages, or the JSON of one", field)
	}
	messages := make([]Message, v.AsList().Len())
	for i, item := range v.AsList().Items {
		var err error
		messages[i], err = parseMessage(fromCell(item))
		if err != nil {
			return nil, fmt.Errorf("message %d of field %q %w", i+1, field, err)
		}
	}
	return messages, nil
}

func parseMessage(v jinja.Value) (m Message, err error) {
	if !v.IsDict() {
		return m, errors.New("is not an object")
	}
	m.fields = v.AsDict()
	fields := m.fields.Data
	role, content := fields["role"], fields["content"]
	if !role.IsString() {
		role, content = fields["from"], fields["value"]
	}
	if !role.IsString() {
		return m, errors.New(`has no "role" or "from"`)
	}
	m.Role = roles[strings.ToLower(role.AsString())]
	if m.Role == "" {
		return m, fmt.Errorf("has the role %.40q, which is not system, user, assistant or tool", role.AsString())
	}
	if fields["function_call"].IsTruthy() {
		return m, errors.New(`has a "function_call", which templates read only as "tool_calls"`)
	}
	m.Untrained = fields["weight"].IsNumber() && !fields["weight"].IsTruthy()
	switch {
	case content.IsString():
		m.Content = content.AsString()
	case content.IsList() && content.IsTruthy():
		m.Content, err = joinParts(content.AsList().Items)
	case content.IsTruthy() || !fields["tool_calls"].IsTruthy():
		err = errors.New("has no content that is a string or a list of text parts")
	}
	return m, err
}

func joinParts(parts []jinja.Value) (string, error) {
	var text strings.Builder
	for _, part := range parts {
		if part.IsDict() {
			if kind := part.AsDict().Data["type"]; kind.IsString() && !strings.HasSuffix(kind.AsString(), "text") {
				return "", fmt.Errorf("has a part of type %.40q, and only text is read", kind.AsString())
			}
			part = part.AsDict().Data["text"]
		}
		if !part.IsString() {
			return "", errors.New(`has a part with no "text"`)
		}
		text.WriteString(part.AsString())
	}
	return text.String(), nil
}
