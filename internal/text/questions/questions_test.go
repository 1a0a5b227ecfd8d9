package questions

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/gradus-ml/gradus/data"
)

const oneQuestion = `{"ctx": "a", "endings": ["b", "c"], "label": 1}` + "\n"

// readQuestions reads a folder of those files, and gives the questions and the warnings, or the error.
func readQuestions(t *testing.T, files map[string]string) string {
	dir, warnings := t.TempDir(), ""
	for name, contents := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(contents), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	questions, err := Read(t.Context(), []string{dir}, data.Options{Split: data.Validation, Warn: func(m string) { warnings += "; " + m }})
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(questions, warnings)
}

func TestQuestionsInEveryForm(t *testing.T) {
	type row struct {
		Ctx     string   `parquet:"ctx"`
		Endings []string `parquet:"endings,list"`
		Label   string   `parquet:"label"`
	}
	var table bytes.Buffer
	if err := parquet.Write(&table, []row{{"a", []string{"b", "c"}, "1"}}); err != nil {
		t.Fatal(err)
	}
	for name, contents := range map[string]string{
		"a.jsonl":     oneQuestion,
		"saved.jsonl": "\ufeff\r\n" + `{"CTX": "a", "Endings": ["b", "c"], "Label": " 1"}` + "\r\n\r\n",
		"a.json":      `[{"ctx": "a", "endings": ["b", "c"], "label": 1.0}]`,
		"a.csv":       "id;ctx;endings;label\n" + `7;a;"[""b"", ""c""]";1`,
		"a.parquet":   table.String(),
	} {
		if got := readQuestions(t, map[string]string{name: contents}); got != "[{a [b c] 1}]" {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestQuestionsThatAreSkippedOrRefused(t *testing.T) {
	second := func(rest string) string { return oneQuestion + `{"ctx": "a", "endings": ` + rest + "}" }
	for contents, want := range map[string]string{
		second(`["b"]`):                                        "have no label",
		second(`["b"], "label": ""`):                           "have no label",
		second(`["b"], "label": null`):                         "have no label",
		second(`["b"], "label": -1`):                           "have no label",
		second(`["b"], "label": NaN`):                          "have no label",
		second(`["b"], "label": 1`):                            `line 2: its label is "1", and must be the number of an ending, from 0 to 0`,
		second(`["b"], "label": 0.5`):                          "line 2: its label",
		second(`["b"], "label": -2`):                           "line 2: its label",
		second(`["b"], "label": "A"`):                          "line 2: its label",
		second(`[], "label": 0`):                               "line 2: its endings",
		second(`["b", null], "label": 0`):                      "line 2: its endings",
		second(`"b", "label": 0`):                              "line 2: its endings",
		second(`["` + strings.Repeat("b", maxQuestion) + `"]`): "line 2 is longer than the limit of 1 MiB",
		`{"ctx": "a", "endings": ["b"]}`:                       "give the validation split",
		`{"text": "a"}`:                                        `no field "ctx"`,
		"\n":                                                   "has no records",
	} {
		if got := readQuestions(t, map[string]string{"a.jsonl": contents}); !strings.Contains(got, want) {
			t.Errorf("%.100s: got %s, want %s", contents, got, want)
		}
	}
}

func TestAFolderOfQuestions(t *testing.T) {
	const other = `[{"ctx": "a", "endings": ["d", "e"], "label": 0}]`
	for want, files := range map[string]map[string]string{
		"[{a [b c] 1}]; skipped":    {"val.jsonl": oneQuestion, "train.json": other, "README.md": "About"},
		"[{a [d e] 0} {a [b c] 1}]": {"a.jsonl": oneQuestion, "a.json": other},
		"[{a [b c] 1}]; skipped ":   {"a.jsonl": oneQuestion, "a.json": "[" + oneQuestion + "]"},
	} {
		if got := readQuestions(t, files); !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func FuzzReadQuestions(f *testing.F) {
	f.Add(oneQuestion)
	f.Add("ctx,endings,label\n" + `a,"[""b""]",0`)
	f.Fuzz(func(t *testing.T, file string) {
		questions, err := Read(t.Context(), []string{"-"}, data.Options{Stdin: strings.NewReader(file), ScratchDir: t.TempDir()})
		if (err == nil) != (len(questions) > 0) {
			t.Fatalf("got %v and %v", questions, err)
		}
		for _, q := range questions {
			if q.Label < 0 || q.Label >= len(q.Endings) {
				t.Fatalf("got %+v", q)
			}
		}
	})
}
