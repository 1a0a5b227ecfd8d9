package data

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/tensor"
	"github.com/gradus-ml/gradus/tokenizer"
)

// terse writes each message as its role's first letter, its content, its calls and the end token.
const terse = `{% for m in messages %}{{ m.role[0] }}:{{ m.content }}{{ m.tool_calls | tojson if m.tool_calls }}{{ eos_token }}{% endfor %}` +
	`{% if add_generation_prompt %}a:{% endif %}`

// readAny is read for OpenAny. It gives a line for each example, with the trained parts in brackets.
func readAny(t *testing.T, options Options, chat ChatOptions, names ...string) (string, *Examples) {
	options.Tokenizer, chat.Template = tokenizer.Bytes(), cmp.Or(chat.Template, terse)
	corpus, examples, err := OpenAny(t.Context(), names, options, chat)
	var text []byte
	switch {
	case err != nil:
		return "error: " + filepath.ToSlash(err.Error()), nil
	case corpus != nil:
		defer corpus.Close()
		text, _ = tokenizer.Bytes().Decode(all(t, corpus))
		return strings.ReplaceAll(string(text), "\xff", "|"), nil
	}
	t.Cleanup(func() { examples.Close() })
	for i := range examples.Len() {
		e, err := examples.At(i)
		if err != nil {
			t.Fatal(err)
		}
		for j, id := range e.IDs {
			if e.Trained[j] {
				text = append(text, '<', byte(id), '>')
			} else {
				text = append(text, byte(id))
			}
		}
		text = append(text, '\n')
	}
	return strings.NewReplacer("><", "", "\xff", "|").Replace(string(text)), examples
}

func TestConversationsAreReadAlikeFromEveryContainer(t *testing.T) {
	const (
		nested = "u:Say \"é\"\n|a:<é|>\n" +
			`u:Sum|a:<[{"function": {"name": "add", "arguments": {"terms": [[1, 2], [], [3]]}}}, ` +
			`{"function": {"name": "add", "arguments": {"scale": 2.0, "exact": true}}}]|>t:12|a:No|u:So?|a:<12|>` + "\ns:Hum.|u:Go|a:<mmm|>\n"
		alpaca = `{"instruction": "Add", "input": "1, 2", "output": "3"}`
		added  = "u:Add\n\n1, 2|a:<3|>\n"
	)
	lines := fixture(t, "chats.jsonl")
	for name, c := range map[string][2]string{
		"a.jsonl":      {lines, nested},
		"b.jsonl":      {"\ufeff" + strings.ReplaceAll(lines, "\n", "\r\n"), nested},
		"a.jsonl.gz":   {gzipped(lines), nested},
		"a.parquet":    {fixture(t, "chats.parquet"), nested},
		"b.parquet":    {fixture(t, "chats-pages.parquet"), nested},
		"a.parquet.gz": {gzipped(fixture(t, "chats.parquet")), nested},
		"a.json.zst":   {zstdOf("[\n" + alpaca + ",\n" + alpaca + "\n]"), added + added},
		"c.jsonl":      {alpaca + "\n" + `{"prompt": "1 + ", "completion": "1"}` + "\n" + `{"instruction": "A", "input": NaN, "output": "B"}`, added + "1 + <1|>\nu:A|a:<B|>\n"},
		"a.csv":        {"Title\nInstruction,Input,Output\nAdd,\"1, 2\",3\nNone,,\n", added},
		"a.tsv":        {"prompt\tcompletion\nQ\tA\n", "Q<A|>\n"},
		"b.csv":        {"messages\n" + `"[{""role"": ""user"", ""content"": ""Q""}, {""from"": ""gpt"", ""value"": ""A""}]"`, "u:Q|a:<A|>\n"},

		"d.jsonl": {alpaca + "\n\n" + `{"messages": [{"role": "robot"}]}`, `error: line 3: message 1 of field "messages" has the role "robot"`},
		"e.jsonl": {alpaca + "\n" + `{"instruction": "A"}`, "error: line 2 has none of the fields of a conversation"},
		"f.jsonl": {alpaca + "\n" + `{"instruction": "\ud83d", "output": "A"}`, `error: line 2: \ud83d is half`},
		"g.jsonl": {alpaca + "\n" + `{"tools": [1], "messages": [{"role": "user", "content": "Q"}]}` + "\n{", "error: line 2: the conversation has tools"},
		"h.jsonl": {alpaca + "\n" + record("A"), "error: line 2) and conversations ("},
		"i.jsonl": {record("A") + alpaca, "error: line 1) and conversations ("},
		"j.jsonl": {`{"body": "A"}`, `error: line 1 has no field "text"`},
		"k.jsonl": {`{"instruction": "Add", "output": "3", "Text": "A"}`, "|A"},
	} {
		t.Run(name, func(t *testing.T) {
			inFolder(t, files{"in/" + name: c[0]})
			piped := Options{Stdin: strings.NewReader(c[0])}
			if strings.HasSuffix(name, "sv") {
				piped.Format = CSV
			}
			for input, options := range map[string]Options{"in/" + name: {}, "in": {}, "-": piped} {
				got, _ := readAny(t, options, ChatOptions{}, input)
				if !matches(got, c[1]) || strings.HasPrefix(got, "error") && input != "-" && !strings.Contains(got, name) {
					t.Errorf("from %s: got %q, want %q", input, got, c[1])
				}
			}
		})
	}
}

func TestChatOptions(t *testing.T) {
	const both = `{"text": "T", "instruction": "I", "output": "O", "q": "Q", "a": 7}`
	inFolder(t, files{"both.jsonl": both, "table": "q,a\nQ,A\n", "note.txt": "A note.", "empty.txt": "\n", "chat.jsonl": `{"instruction": "I", "output": "O"}`})
	pair := ChatOptions{PromptField: "q", AnswerField: "a"}
	for _, c := range []struct {
		names, field, want string
		chat               ChatOptions
	}{
		{"both.jsonl", "", "|T", ChatOptions{Template: "{% broken"}},
		{"chat.jsonl", "output", "|O", ChatOptions{}},
		{"both.jsonl", "", "u:I|a:<O|>\n", ChatOptions{IgnoreText: true}},
		{"both.jsonl table", "", "u:Q|a:<7|>\nu:Q|a:<A|>\n", pair},
		{"chat.jsonl empty.txt", "", "u<:I|a:O|>\n", ChatOptions{TrainAll: true}},
		{"chat.jsonl", "", `error: chat.jsonl: line 1 has no field "q"`, pair},
		{"note.txt", "", `error: note.txt: it is read as text, which has no field "q"`, pair},
		{"chat.jsonl note.txt", "", "error: both text (note.txt) and conversations (chat.jsonl, line 1)", ChatOptions{}},
		{"chat.jsonl", "", "error: the chat template in my.jinja", ChatOptions{Template: "{% broken", TemplateName: "my.jinja"}},
		{"chat.jsonl", "", "error: give both", ChatOptions{PromptField: "q"}},
		{"chat.jsonl", "output", "error: only one of the two", pair},
	} {
		if got, _ := readAny(t, Options{Field: c.field}, c.chat, strings.Fields(c.names)...); !matches(got, c.want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
	if _, err := Open(t.Context(), []string{"chat.jsonl"}, Options{}); !errors.As(err, new(*FieldError)) {
		t.Errorf("Open gives %v for conversations", err)
	}
	corpus, _, err := OpenAny(t.Context(), []string{"both.jsonl", "note.txt"}, Options{}, ChatOptions{})
	if err != nil || corpus.Fingerprint() != open(t, Options{}, "both.jsonl", "note.txt").Fingerprint() {
		t.Errorf("OpenAny does not read text as Open does: %v", err)
	}
}

func TestADataSetOfConversations(t *testing.T) {
	inFolder(t, files{
		"set/README.md": "# Chats", "set/train.jsonl": fixture(t, "chats.jsonl"), "set/train.parquet": fixture(t, "chats.parquet"),
		"set/test.jsonl": `{"prompt": "Q", "completion": "A"}`,
	})
	var warnings []string
	_, e := readAny(t, Options{Warn: func(w string) { warnings = append(warnings, w) }}, ChatOptions{}, "set")
	source, ends := e.Template()
	if s := e.Sources(); e.Len() != 3 || len(s) != 1 || s[0].Documents != 3 || s[0].SkippedRecords != 2 || source != terse || !slices.Equal(ends, []int32{255}) {
		t.Errorf("got %d examples from %+v, ending with %v", e.Len(), s, ends)
	}
	if said := strings.Join(warnings, "\n"); !strings.Contains(said, "a copy of") || !strings.Contains(said, "that have no answer") {
		t.Errorf("the warnings are %q", said)
	}
	if got, _ := readAny(t, Options{Split: Validation}, ChatOptions{}, "set"); got != "Q<A|>\n" {
		t.Errorf("the validation split is %q", got)
	}

	_, same := readAny(t, Options{Threads: 1}, ChatOptions{}, "set/train.parquet")
	_, other := readAny(t, Options{}, ChatOptions{TrainAll: true}, "set")
	if same.Fingerprint() != e.Fingerprint() || other.Fingerprint() == e.Fingerprint() {
		t.Errorf("the fingerprints are %s, %s and %s", e.Fingerprint(), same.Fingerprint(), other.Fingerprint())
	}
}

// completions returns an example for each prompt and completion, as bytes.
func completions(t rapid.TB, pairs ...[2]string) *Examples {
	var lines strings.Builder
	for _, pair := range pairs {
		fmt.Fprintf(&lines, `{"prompt": %q, "completion": %q}`+"\n", pair[0], pair[1])
	}
	_, e, err := OpenAny(context.Background(), []string{"-"}, Options{Tokenizer: tokenizer.Bytes(), Stdin: strings.NewReader(lines.String())}, ChatOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// unpack returns each example in some rows as its inputs, a colon, and its targets that are not ignored.
func unpack(t rapid.TB, rows *ExampleRows, first int64, n int) (examples []string) {
	inputs, targets, err := rows.Batch(first, n)
	if err != nil {
		t.Fatal(err)
	}
	positions, segments, err := rows.Segments(first, inputs)
	if err != nil {
		t.Fatal(err)
	}
	x, y, places, numbers := tensor.Values[int32](inputs), tensor.Values[int32](targets), tensor.Values[int32](positions), tensor.Values[int32](segments)
	var read, predicted []byte
	var count int64
	for i := range x {
		if int(places[i]) != len(read) {
			t.Fatalf("input %d has position %d, want %d", i, places[i], len(read))
		}
		read = append(read, byte(x[i]))
		if y[i] != autograd.IgnoredTarget {
			predicted, count = append(predicted, byte(y[i])), count+1
		}
		if (i+1)%rows.Seq() == 0 || numbers[i+1] != numbers[i] {
			if len(predicted)+len(bytes.Trim(read, "\x00")) > 0 {
				examples = append(examples, string(read)+":"+string(predicted))
			}
			read, predicted = nil, nil
		}
	}
	if got := rows.Targets(first, n); got != count {
		t.Fatalf("Targets gives %d, and the rows have %d", got, count)
	}
	return examples
}

func TestEachEpochHasEachExampleOnce(t *testing.T) {
	pair := rapid.Custom(func(t *rapid.T) [2]string {
		return [2]string{rapid.StringMatching(`[a-z]{1,12}`).Draw(t, "prompt"), rapid.StringMatching(`[A-Z]{1,12}`).Draw(t, "completion")}
	})
	proptest.Check(t, func(t *rapid.T) {
		pairs, seq, seed := rapid.SliceOfN(pair, 1, 30).Draw(t, "pairs"), rapid.IntRange(1, 40).Draw(t, "seq"), rapid.Uint64().Draw(t, "seed")
		var want []string
		var counts ExampleCounts
		for _, p := range pairs {
			whole := p[0] + p[1] + "\xff"
			kept := whole[:min(len(whole), seq+1)] // so one that is cut has no end token
			counts.Lost += int64(len(whole) - max(len(kept), len(p[0])))
			if len(kept) <= len(p[0]) {
				counts.Dropped++
				continue
			}
			want = append(want, kept[:len(kept)-1]+":"+kept[len(p[0]):])
			counts.Examples, counts.Cut = counts.Examples+1, counts.Cut+min(1, len(whole)-len(kept))
			counts.Inputs, counts.Trained = counts.Inputs+int64(len(kept)-1), counts.Trained+int64(len(kept)-len(p[0]))
		}
		slices.Sort(want)

		e := completions(t, pairs...)
		rows, err := e.Shuffled(seq, seed)
		if (err != nil) != (len(want) == 0) {
			t.Fatalf("with %d examples left: %v", len(want), err)
		} else if err != nil {
			return
		}
		ordered, _ := e.InOrder(seq)
		n := int(rows.Len())
		for _, got := range [][]string{unpack(t, rows, 0, n), unpack(t, rows, 7*rows.Len(), n), unpack(t, ordered, 0, int(ordered.Len())+2)} {
			if slices.Sort(got); !slices.Equal(got, want) || rows.Counts() != counts {
				t.Fatalf("got %q and %+v, want %q and %+v", got, rows.Counts(), want, counts)
			}
		}
		again, _ := e.Shuffled(seq, seed)
		if !slices.Equal(unpack(t, rows, 2, 3), slices.Concat(unpack(t, again, 2, 1), unpack(t, again, 3, 2))) {
			t.Fatal("a row does not depend on its number alone")
		}
	})
}

func TestManyExamplesSpillAndSplit(t *testing.T) {
	pairs := make([][2]string, 6000)
	for i := range pairs {
		pairs[i] = [2]string{fmt.Sprintf("%05d", i), strings.Repeat("a", 90)}
	}
	e := completions(t, pairs...)
	defer e.Close()
	if e.store.file == nil {
		t.Error("the examples are still in memory")
	}
	if e.longest() != 95 || e.Seq(1024) != 192 || e.Seq(150) != 128 || e.Seq(50) != 50 {
		t.Errorf("the longest is %d, and the suggestions are %d, %d and %d", e.longest(), e.Seq(1024), e.Seq(150), e.Seq(50))
	}

	training, validation := e.HoldOut(600)
	var parts [3][]string
	for i, part := range []*Examples{training, validation, e} {
		rows, err := part.Shuffled(192, 1)
		if err != nil || part != e && part.Close() != nil {
			t.Fatal(err)
		}
		parts[i] = unpack(t, rows, 0, int(rows.Len()))
		other, _ := part.Shuffled(192, 2)
		if first := unpack(t, rows, 0, 3); slices.Equal(first, unpack(t, rows, rows.Len(), 3)) || slices.Equal(first, unpack(t, other, 0, 3)) {
			t.Error("another epoch or seed has the same order")
		}
		slices.Sort(parts[i])
	}
	joined := slices.Sorted(slices.Values(slices.Concat(parts[0], parts[1])))
	if len(parts[1]) != 600 || !slices.Equal(joined, parts[2]) || parts[1][0] > "00100" || parts[1][599] < "05900" {
		t.Errorf("the parts have %d and %d examples, and the second goes from %.5s to %.5s", len(parts[0]), len(parts[1]), parts[1][0], parts[1][599])
	}
}

func TestNothingToTrainOnIsRefused(t *testing.T) {
	_, e := readAny(t, Options{Stdin: strings.NewReader(`{"messages": [{"role": "user", "content": "Q"}]}`)}, ChatOptions{}, "-")
	if _, err := e.Shuffled(64, 1); err == nil || !strings.Contains(err.Error(), "no conversation has an answer") {
		t.Errorf("with no answer: %v", err)
	}
	if _, err := completions(t, [2]string{"a long prompt", "A"}).InOrder(8); err == nil || !strings.Contains(err.Error(), "rows of 14") {
		t.Errorf("with short rows: %v", err)
	}
}

func FuzzOpenAny(f *testing.F) {
	for _, name := range []string{"chats.jsonl", "chats.parquet", "chats-pages.parquet"} {
		f.Add(fixture(f, name))
	}
	f.Add(`[{"system":"s","conversations":[{"from":"human","value":"a"},{"from":"gpt","value":"b"}]}]`)
	f.Add(`{"instruction":"a","input":"b","output":"c"}`)
	f.Add(`{"prompt":[{"role":"user","content":"a"}],"completion":[{"role":"assistant","content":"b"}],"tools":"[{\"a\":1}]"}`)
	f.Add("prompt,completion\na,\"b\nc\"\n")
	f.Fuzz(func(t *testing.T, contents string) {
		_, e := readAny(t, Options{Stdin: strings.NewReader(contents)}, ChatOptions{}, "-")
		if e == nil || e.Len() == 0 {
			return
		}
		rows, err := e.InOrder(e.longest())
		if err != nil || len(unpack(t, rows, 0, int(rows.Len()))) != e.Len() {
			t.Errorf("the rows lack some of %d examples: %v", e.Len(), err)
		}
	})
}
