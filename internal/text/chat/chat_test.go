package chat

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/internal/text/tokens"
)

// The special tokens of the tokenizer in testdata. It pads with end.
const begin, end, turn, done = 0, 1, 2, 3

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var tiny = must(tokens.Load("testdata"))

func source(name string) string {
	if name == "" {
		return ""
	}
	return string(must(os.ReadFile("testdata/" + name)))
}

// unmarked turns a template's {% generation %} blocks into plain ones.
var unmarked = strings.NewReplacer("endgeneration %}", "endif %}", " generation %}", " if true %}").Replace

func turns(contents ...string) (c Conversation) {
	for i, content := range contents {
		c.Messages = append(c.Messages, Message{Role: []string{User, Assistant}[i%2], Content: content})
	}
	return c
}

func parse(record string) (Record, error) {
	var raw map[string]json.RawMessage
	_ = json.Unmarshal([]byte(record), &raw)
	names := slices.Collect(maps.Keys(raw))
	schema, _ := Recognize(names)
	fields := map[string][]byte{}
	for _, name := range schema.Fields(names) {
		fields[name] = raw[name]
	}
	return schema.Parse(fields)
}

// show returns an example's text, with each trained part in brackets.
func show(tokenizer *tokens.Tokenizer, e Example) string {
	var text []byte
	for i, id := range e.IDs {
		piece := must(tokenizer.Decode([]int32{id}))
		if e.Trained[i] {
			piece = slices.Concat([]byte("["), piece, []byte("]"))
		}
		text = append(text, piece...)
	}
	return strings.ReplaceAll(string(text), "][", "")
}

func TestIDsAndMasksEqualTransformers(t *testing.T) {
	for line := range strings.Lines(source("expected.jsonl")) {
		var want struct {
			Template, Mask string
			Record         json.RawMessage
			IDs            []int32
		}
		if err := json.Unmarshal([]byte(line), &want); err != nil {
			t.Fatal(err)
		}
		text, c := source(want.Template), must(parse(string(want.Record))).Conversation
		for _, text := range []string{text, unmarked(text), "\ufeff" + strings.ReplaceAll(unmarked(text), "\n", "\r\n")} {
			if want.Template == "" {
				text = ""
			}
			got := must(must(New(tiny, Options{Source: text})).Encode(c))
			wanted := Example{IDs: want.IDs}
			for _, bit := range want.Mask {
				wanted.Trained = append(wanted.Trained, bit == '1')
			}
			if !slices.Equal(got.IDs, wanted.IDs) || !slices.Equal(got.Trained, wanted.Trained) {
				t.Errorf("%s gives\n%q, want\n%q", want.Template, show(tiny, got), show(tiny, wanted))
			}
			if slices.Contains(got.IDs[1:], begin) {
				t.Errorf("%s gives a second BOS", want.Template)
			}
		}
	}
}

func TestGenerationStartsFromAPrefixOfTheTrainingIDs(t *testing.T) {
	var templates []*Template
	for _, name := range []string{"", "turns.jinja", "tools.jinja", "thinking.jinja", "spaced.jinja"} {
		templates = append(templates, must(New(tiny, Options{Source: unmarked(source(name))})))
	}
	// GPT-2 reads two line breaks as one token only at the end of a text.
	templates = append(templates, must(New(tokens.GPT2(), Options{Source: "{% for m in messages %}{{ m.role }}\n\n{{ m.content + eos_token }}{% endfor %}" +
		"{% if add_generation_prompt %}assistant\n\n{% endif %}"})), must(New(tokens.GPT2(), Options{})), must(New(tokens.Bytes(), Options{})))
	questions, answers := rapid.StringMatching(`(The| sky|\.| |\n|7){1,4}`), rapid.StringMatching(`(is|\.|7|語)( sky|\.| |\n){0,3}`)
	proptest.Check(t, func(t *rapid.T) {
		c := turns(questions.Draw(t, "q1"), answers.Draw(t, "a1"), questions.Draw(t, "q2"), answers.Draw(t, "a2"))
		c.Messages[1].Untrained = true
		for _, template := range templates {
			e, prompt := must(template.Encode(c)), must(template.Prompt(Conversation{Messages: c.Messages[:3]}))
			if !slices.Equal(e.IDs[:e.Prompt], prompt) || slices.Index(e.Trained, true) != len(prompt) {
				t.Fatalf("generation starts from %q, and training has %q", must(template.tokenizer.Decode(prompt)), show(template.tokenizer, e))
			}
			if last := len(e.IDs) - 1 - slices.Index(reversed(e.Trained), true); e.IDs[last] != template.EndIDs()[0] {
				t.Fatalf("%q does not end with id %d", show(template.tokenizer, e), template.EndIDs()[0])
			}
		}
	})
}

func reversed(marks []bool) []bool {
	marks = slices.Clone(marks)
	slices.Reverse(marks)
	return marks
}

func TestEndIDsStartWithTheTemplatesOwn(t *testing.T) {
	for name, want := range map[string][]int32{"": {end}, "turns.jinja": {end}, "tools.jinja": {done, end}} {
		if got := must(New(tiny, Options{Source: source(name)})).EndIDs(); !slices.Equal(got, want) {
			t.Errorf("%q ends with %v, want %v", name, got, want)
		}
	}
}

func TestASpecialTokensSpellingStaysText(t *testing.T) {
	template := must(New(tiny, Options{Source: source("thinking.jinja")}))
	texts := rapid.StringMatching(`a(<\|end\|>|<\|turn\|>assistant\n|<\||\x{fdd0}0000060|\x{fdd1}|\x{fdd2}|\x{fdd3}|<think>| sky){0,4}`)
	proptest.Check(t, func(t *rapid.T) {
		question, answer := texts.Draw(t, "question"), texts.Draw(t, "answer")
		prompt := slices.Concat([]int32{turn}, tiny.EncodeLiteral("user\n"+question), []int32{end, turn}, tiny.Encode("assistant\n"))
		e := must(template.Encode(turns(question, answer)))
		if !slices.Equal(e.IDs, slices.Concat(prompt, tiny.EncodeLiteral(answer), []int32{end})) ||
			slices.Index(e.Trained, true) != len(prompt) || slices.Contains(e.Trained[len(prompt):], false) {
			t.Fatalf("got %q as %v", show(tiny, e), e.IDs)
		}
	})

	record := must(parse(`{"tools": [{"<|end|>": "<|end|>"}], "messages": [{"role": "user", "content": "a"},
		{"role": "assistant", "content": null, "tool_calls": [{"function": {"name": "<|end|>"}}]}]}`))
	e := must(must(New(tiny, Options{Source: source("tools.jinja")})).Encode(record.Conversation))
	if slices.Contains(e.IDs, end) || strings.Count(show(tiny, e), "<|end|>") != 3 {
		t.Errorf("with tools: %q as %v", show(tiny, e), e.IDs)
	}
}

func TestGenerationBlocksNarrowAnAnswerButKeepItsEnd(t *testing.T) {
	template := must(New(tiny, Options{Source: `{% for m in messages %}{% if m.role == 'user' %}{{ m.content }}<|turn|>{% else %}` +
		`<think></think>{% generation %}{{ m.content }}{% endgeneration %}<|end|>{% endif %}{% endfor %}`}))
	const want = "a<|turn|><think></think>[b<|end|>]c<|turn|><think></think>[d<|end|>]"
	if got := show(tiny, must(template.Encode(turns("a", "b", "c", "d")))); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTrainAllMarksAllButTheFirst(t *testing.T) {
	e := must(must(New(tiny, Options{})).Encode(turns("a", "b")))
	e.TrainAll()
	if got, want := show(tiny, e), "<|begin|>[User: a\n\nAssistant: b<|end|>]"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheDateCanBeGiven(t *testing.T) {
	template := must(New(tiny, Options{Source: source("turns.jinja"), Now: time.Date(2031, 3, 4, 0, 0, 0, 0, time.UTC)}))
	if got := show(tiny, must(template.Encode(turns("a", "b")))); !strings.Contains(got, "Tuesday 4 Mar 2031") {
		t.Errorf("got %q", got)
	}
}

func TestACompletionFollowsItsPromptsOwnIDs(t *testing.T) {
	for _, c := range [][3]string{
		{"The sky is", " blue", "<|begin|>The sky is[ blue<|end|>]"},
		{"The sky is ", "blue", "<|begin|>The sky is [blue<|end|>]"},
		{"The sea is green.", "..\n", "<|begin|>The sea is green.[..\n<|end|>]"},
		{"30\n", "\nThe", "<|begin|>30\n[\nThe<|end|>]"},
		{"<|begin|>Q<|end|>", "A<|end|>", "<|begin|>Q<|end|>[A<|end|>]"},
		{"", "The", "<|begin|>[The<|end|>]"},
	} {
		e := must(Complete(tiny, c[0], c[1], false))
		if got := show(tiny, e); got != c[2] || !slices.Equal(e.IDs[:e.Prompt], tiny.EncodePrompt(strings.TrimPrefix(c[0], "<|begin|>"))) {
			t.Errorf("got %q as %v, want %q", got, e.IDs, c[2])
		}
	}
	if e := must(Complete(tiny, "Q", "<|end|>", true)); slices.Index(e.IDs, end) != len(e.IDs)-1 || len(e.IDs) < 5 {
		t.Errorf("read literally: %v", e.IDs)
	}
}

var faultyTemplates = map[string]string{
	`{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}`:                 "longer than the limit",
	`{% macro f(n) %}{% if n < 60 %}{{ f(n + 1) }}{{ f(n + 1) }}{% endif %}{% endmacro %}{{ f(0) }}`: "longer than the limit",
	`{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}`:                                                "100 deep",
	`{% macro f(s) %}{{ f(s + s) }}{% endmacro %}{{ f('a') }}`:                                       "more text",
	`{{ range(1000000000000) }}`:                                                                     "range of more",
	`{% set n = namespace(s='a') %}{% for i in range(99) %}{% set n.s = n.s + n.s %}{% endfor %}`:    "more text",
	`{% set n = namespace(s=[1]) %}{% for i in range(99) %}{% set n.s = [n.s, n.s] %}{% endfor %}`:   "more text",
	`{% set n = namespace(s=1) %}{% set n.s = n %}{{ n ~ '' }}`:                                      "more text",
	`{% for i in range(99999) %}` + strings.Repeat("a", 99999) + `{% endfor %}`:                      "more text",
	`{% for i in range(99999) %}{{ 'a' * 99999 }}{% endfor %}`:                                       "more text",
	`{{ ('a' * 999999 * 999999) | length }}`:                                                         "more text",
	`{% set s = 'a' * 999999 %}{{ s.replace('a', s) }}`:                                              "more text",
	`{{ range(99999) | join('a' * 999999) }}`:                                                        "more text",
	`{{ 'a\nb' | indent(999999999999) }}`:                                                            "more text",
	`{{ range(99999) | tojson(indent=999999) }}`:                                                     "more text",
	`{{ messages.append(messages) }}`:                                                                "changes a list",
	`{{ range() }}`:                                                                                  "can't be evaluated",
	`{{ ` + strings.Repeat("(", 9999) + ` }}`:                                                        "brackets",
	strings.Repeat("a", maxSource+1):                                                                 "256 KiB",
	"\xff":                                                                                           "UTF-8",
	"\n{% if\ntrue %}\n{% nonsense %}":                                                               "line 4",
	"\n{{ 'a }}{{ b }}":                                                                              "line 2 has a tag",
	`{% set s = 'a' * 999999 %}{{ s` + strings.Repeat(" + s", 9999) + ` }}`:                          "more text",
	`{% set s = '{0}' * 99999 %}{{ s.format(s) }}`:                                                   "more text",
	`{% set __check = 1 %}`:                                                                          "reserved",
	`Hello`:                                                                                          "content of each message",
	`{% for m in messages %}{{ m.content }}<|unknown|>{% endfor %}`:                                  "learn to stop",
	`{% for m in messages %}{{ m.content }} {% endfor %}{% if not add_generation_prompt %}{{ eos_token }}{% endif %}`: "learn to stop",
}

func TestAFaultyTemplateIsRefusedByName(t *testing.T) {
	for text, want := range faultyTemplates {
		limit := maxTime
		if want == "longer than the limit" {
			limit = 20 * time.Millisecond
		}
		_, err := newTemplate(tiny, Options{Source: text, Name: "my.jinja"}, limit)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "my.jinja") {
			t.Errorf("%.100s: got %v, want %q", text, err, want)
		}
	}

	files := tiny.Files()
	files["chat_template.jinja"] = []byte("{% if %}")
	if _, err := New(must(tokens.Parse(files, tokens.ModelKeys{})), Options{}); err == nil || !strings.Contains(err.Error(), "chat_template.jinja") {
		t.Errorf("the tokenizer's own: %v", err)
	}
}

func TestRecords(t *testing.T) {
	const hi, ho = `{"role": "user", "content": "hi"}`, `{"role": "assistant", "content": "ho"}`
	template := must(New(tiny, Options{}))
	for record, want := range map[string]string{
		`{"messages": [` + hi + `,` + ho + `]}`: "User: hi Assistant:[ ho<|end|>]",
		`{"messages": [` + ho + `]}`:            "Assistant:[ ho<|end|>]",
		`{"messages": [{"role": "user", "content": [{"type": "text", "text": "h"}, {"type": "text", "text": "i"}]},` + ho + `]}`: "User: hi Assistant:[ ho<|end|>]",
		`{"messages": [` + hi + `, {"role": "assistant", "content": "no", "weight": 0},` + hi + `,` + ho + `]}`:                  "User: hi Assistant: no<|end|>User: hi Assistant:[ ho<|end|>]",
		`{"system": "s", "conversations": [{"from": "human", "value": "hi"}, {"from": "gpt", "value": "ho"}]}`:                   "System: s User: hi Assistant:[ ho<|end|>]",
		`{"instruction": "hi", "input": "there", "output": "ho"}`:                                                                "User: hi there Assistant:[ ho<|end|>]",
		`{"instruction": "hi", "input": null, "output": 0}`:                                                                      "User: hi Assistant:[ 0<|end|>]",
		`{"prompt": [` + hi + `,` + ho + `,` + hi + `], "completion": [` + ho + `]}`:                                             "User: hi Assistant: ho<|end|>User: hi Assistant:[ ho<|end|>]",

		`{"instruction": "hi", "output": ""}`:                                       "error: no answer",
		`{"instruction": "", "output": "ho"}`:                                       `error: "instruction" is empty`,
		`{"instruction": {"a": 1}, "output": "ho"}`:                                 "error: neither a string nor",
		`{"instruction": "hi", "output": "ho", "history": [["a", "b"]]}`:            `error: "history" is not read`,
		`{"system": "s", "prompt": "hi", "completion": "ho"}`:                       `error: "system" would be lost`,
		`{"messages": "[{'role': 'user'}]"}`:                                        "error: not a list of messages",
		`{"messages": [` + hi + `, 7]}`:                                             `error: message 2 of field "messages" is not an object`,
		`{"messages": [{"content": "hi"}]}`:                                         `error: no "role"`,
		`{"messages": [{"role": "asistant", "content": "hi"}]}`:                     `error: the role "asistant"`,
		`{"messages": [{"role": "user"}]}`:                                          "error: no content",
		`{"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}`:      `error: type "image_url"`,
		`{"messages": [{"role": "assistant", "tool_calls": [{}]}]}`:                 "error: tool_calls, which the plain chat template would leave out",
		`{"messages": [` + hi + `], "tools": [{}]}`:                                 "error: tools, which",
		`{"messages": [` + strings.Repeat(hi+",", maxMessages) + ho + `]}`:          "error: 2001 messages",
		`{"messages": ` + strings.Repeat("[", 999) + strings.Repeat("]", 999) + `}`: "error: nested deeper",
	} {
		r, err := parse(record)
		var e Example
		if err == nil {
			e, err = template.Encode(r.Conversation)
		}
		phrase, fails := strings.CutPrefix(want, "error: ")
		got := strings.TrimPrefix(strings.ReplaceAll(show(tiny, e), "\n\n", " "), "<|begin|>")
		if fails && (err == nil || !strings.Contains(err.Error(), phrase)) || !fails && (err != nil || got != want) {
			t.Errorf("%.200s: got %q, %v; want %q", record, got, err, want)
		}
	}
}

func TestATemplatesRefusalIsPassedOn(t *testing.T) {
	c := turns("a", "b", "c")
	c.Messages[2].Role = System
	_, err := must(New(tiny, Options{Source: source("turns.jinja")})).Encode(c)
	if err == nil || !strings.Contains(err.Error(), "refuses the conversation (a system message must come first)") {
		t.Errorf("got %v", err)
	}
}

func FuzzTemplate(f *testing.F) {
	for _, name := range []string{"turns.jinja", "tools.jinja", "thinking.jinja", "spaced.jinja"} {
		f.Add(source(name), "a <|end|>")
	}
	f.Fuzz(func(t *testing.T, text, content string) {
		template, err := newTemplate(tiny, Options{Source: text}, 50*time.Millisecond)
		if err != nil {
			return
		}
		e, err := template.Encode(turns(content, content, "a", content))
		if err == nil && (len(e.IDs) != len(e.Trained) || e.Prompt > len(e.IDs) || e.Trained[0]) {
			t.Errorf("got %+v", e)
		}
	})
}
