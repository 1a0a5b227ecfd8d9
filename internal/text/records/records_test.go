package records

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

// texts returns the field "text" of every record, with ∅ for none.
func texts(r Reader, err error) (all []string, _ error) {
	for err == nil {
		err = r.Next()
		if err != nil {
			break
		}
		var text string
		var ok bool
		text, ok, err = r.Text("text")
		if !ok {
			text = "∅"
		}
		all = append(all, text)
	}
	if errors.Is(err, io.EOF) {
		return all, nil
	}
	return all, err
}

func fromJSON(text string) ([]string, error) { return texts(NewJSON(strings.NewReader(text)), nil) }
func fromCSV(text string) ([]string, error)  { return texts(NewCSV(strings.NewReader(text), "text")) }

// check wants the texts with / between them, or after a ! a phrase of the error.
func check(t *testing.T, read func(string) ([]string, error), cases map[string]string) {
	for input, want := range cases {
		got, err := read(input)
		phrase, refused := strings.CutPrefix(want, "!")
		if refused != (err != nil) || refused && !strings.Contains(err.Error(), phrase) || !refused && strings.Join(got, "/") != want {
			t.Errorf("%.60q: got %.60q, %v; want %q", input, got, err, want)
		}
	}
}

func TestJSON(t *testing.T) {
	const first = `{"text":""}` + "\n"
	check(t, fromJSON, map[string]string{
		"\n" + `{"id":1,"Text":"no","text":"a\nb"}` + "\n \n\ufeff" + `{"text":null}` + "\n" + `{"text":"\\ud800 \ufffd \ud83d\ude00"}`: "a\nb/∅/\\ud800 \ufffd 😀",

		"[]": "", `[{"text":"]}\\","a":[NaN]}, "b",]`: `]}\/b`, "[{\"text\":\"a\"}]\n[{\"TEXT\":\"b\"}]": "a/b",
		"{\n\"text\": \"a\"\n}\n{\n\"text\": \"b\"\n}": "a/b",

		first + `{"text":"cut`:                    "!line 2 is not a JSON object",
		first + "{\"text\":\"a\"\n" + first:       "!line 2 is not a JSON object",
		first + `{"text":"a"}{"text":"b"}`:        "!column 13",
		first + `null`:                            "!line 2 is not a JSON object (it is another kind of value)",
		first + `{"text":["a"]}`:                  "!not a string",
		first + `{"body":"a"}`:                    `!line 2 has no field "text", only ["body"]`,
		first + `{"text":"\ud83d"}`:               `!\ud83d is half`,
		first + `{"text":"\ud83d\ud83d\ude00"}`:   `!\ud83d is half`,
		first + strings.Repeat(`{"a":`, 20_000):   "!depth",
		"[\n{\"text\":\"a\"},\n{\n\"text\" 1}\n]": "!line 4 is not a JSON object",
		"[{\"text\":\"a\"}\n{\"text\":\"b\"}]":    "!line 2 has '{' where",
		`[{"text":"a"}`:                           "!inside its JSON array",
		`[[1]]`:                                   "!another kind of value",
	})
}

func TestCSV(t *testing.T) {
	check(t, fromCSV, map[string]string{
		"":                                     "",
		"id,text\n1,\"a, \"\"b\"\"\nc\"\n2,\n": "a, \"b\"\nc/∅",
		"ID;Text\n1;a, b\n":                    "a, b",
		"id | text\n1 | a\n":                   "a",
		"id, text\n1, \"a, b\"\n":              "a, b",
		"id,text\n1, a\n":                      " a",
		"sep=;\nid;text\n1;a\n":                "a",
		"Our jokes,,\nText\nid,text,\n\n,,\n1,a,\n": "a",
		"Text\nid,text\n1,a\n":                      "a",
		",text\n0,a\n":                              "a",
		"text\na, b; c\n\"d\ne\"\n":                 "a, b; c/d\ne",
		"id,text\n1,a\n\ufeffid,text\n2,b":          "a/b",
		"id,text\n1,a \"b\"\n2,c\n":                 "a \"b\"/c",
		"text\tid\n\"Hi,\" he said\t1\nb\t2\n":      "\"Hi,\" he said/b",

		"id,kind,body\n1,text,a\n":                    `!line 1 has no field "text", only ["id" "kind" "body"]`,
		"A title\n\nid;joke\n1;a, b, c\n":             `!line 3 has no field "text", only ["id" "joke"]`,
		"text,text\na,b\n":                            "!two fields",
		"id,text\n1,a, b\n":                           "!line 2 has 3 cells",
		"id,text,n\n1,a\nb,5\n":                       "!line 2 has 2 cells",
		"title\nid,text\n1,a\n2,\"cut":                "!line 4 has a quote",
		"id,text\n1,\"a\n2,b\n3,\"c\" d\n":            "!line 2 has a quote",
		"id,text\n1,\"a \"b\" c\"\n":                  "!line 2 has a quote",
		"id,text\n" + strings.Repeat(",", maxCells+1): "!line 2: the row has more separators",
	})
}

func TestWhatWritersWriteComesBack(t *testing.T) {
	bits := rapid.SampledFrom([]string{"a", " ", ",", ";", "\t", "|", "\n", `"`, `\`, "{", "]", "語", "text"})
	text := rapid.Map(rapid.SliceOfN(bits, 1, 8), func(s []string) string { return strings.Join(s, "") })
	proptest.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(text, 1, 5).Draw(t, "texts")
		var table strings.Builder
		w := csv.NewWriter(&table)
		w.Comma = rapid.RuneFrom([]rune(separators)).Draw(t, "separator")
		rows, objects := [][]string{{"id", "text"}}, []map[string]string{}
		for _, text := range want {
			rows, objects = append(rows, []string{"1", text}), append(objects, map[string]string{"a": text, "text": text})
		}
		_ = w.WriteAll(rows)
		got, err := texts(NewCSV(iotest.OneByteReader(strings.NewReader(table.String())), "text"))
		ambiguous := w.Comma == '\t' && slices.ContainsFunc(want, regexp.MustCompile(`^[^\t\n]+(\n[^\t\n]+\t[^\t\n]+)+$`).MatchString)
		if (err != nil) != ambiguous || err == nil && !slices.Equal(got, want) {
			t.Fatalf("%q gave %q, %v", table.String(), got, err)
		}
		array, _ := json.MarshalIndent(objects, "", " ")
		if got, err := texts(NewJSON(iotest.OneByteReader(strings.NewReader(string(array)))), nil); err != nil || !slices.Equal(got, want) {
			t.Fatalf("%s gave %q, %v", array, got, err)
		}
	})
}

func FuzzRecords(f *testing.F) {
	f.Add(`{"text":"NaN \ud83d\ude00\ufffd\\ud800","a":[NaN,-Infinity,-1]}`)
	f.Add("[{\"text\":null},\n\n\"a\"]")
	f.Add("title\nid;text\n1;\"a\n\"\"\"\n2;b\"\n")
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			return
		}
		for _, read := range []func(string) ([]string, error){fromJSON, fromCSV} {
			got, err := read(text)
			if strings.Contains(strings.Join(got, ""), "\ufffd") && !strings.Contains(strings.ToLower(text), `\ufffd`) && !strings.Contains(text, "\ufffd") {
				t.Errorf("a character of %q was replaced", text)
			}
			if err != nil && (!strings.Contains(err.Error(), "line ") || strings.Contains(err.Error(), "\n")) {
				t.Errorf("%q: %v", text, err)
			}
		}
	})
}

func TestStrayQuotesNeverJoinTheRowsOfATSV(t *testing.T) {
	for table, ambiguous := range map[string]bool{
		"text\tlabel\n\"Hi there\t0\nsecond\t1\nthird\"\t1\n": true,
		"id\ttext\n1\t\"Hi\n2\tthere\"\n":                     true,
		"id\ttext\n1\t\"Hi\nthere\"\n":                        false,
		"id\ttext\n1\t\"if x:\n\treturn\"\n":                  false,
	} {
		r, err := NewCSV(strings.NewReader(table), "text")
		if err == nil {
			err = r.Next()
		}
		if (err != nil) != ambiguous || ambiguous && !strings.Contains(err.Error(), "line 2 opens a quote") {
			t.Errorf("%q: got %v", table, err)
		}
	}
}
