package data

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/gradus-ml/gradus/tokenizer"
)

// fixture returns a file that testdata/make_fixtures.py wrote.
func fixture(t testing.TB, name string) string {
	contents, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(contents)
}

// read returns the text that Open reads, with | for each end-of-text id, or else its error.
func read(t *testing.T, options Options, names ...string) (string, *Corpus) {
	options.Tokenizer = tokenizer.Bytes()
	c, err := Open(t.Context(), names, options)
	if err != nil {
		return "error: " + filepath.ToSlash(err.Error()), &Corpus{}
	}
	t.Cleanup(func() { c.Close() })
	text, _ := tokenizer.Bytes().Decode(all(t, c))
	return strings.ReplaceAll(string(text), "\xff", "|"), c
}

// matches reports whether what read gave is the wanted text, or an error with the wanted phrase.
func matches(got, want string) bool {
	phrase, isError := strings.CutPrefix(want, "error: ")
	return got == want || isError && strings.HasPrefix(got, "error: ") && strings.Contains(got, phrase)
}

func TestNamedFoundAndPipedFilesAreReadAlike(t *testing.T) {
	const texts, ids = "|Café|She said \"no,\nnever\"; twice.|語\t😀|Café| padded ", "\x64\x00\x07\x7f\x03\x09"
	cases := map[string]string{
		"latin.parquet": `error: row 1: field "text" is not UTF-8`, "float32.npy": "error: not of integers",
		"columns.npy": "error: column by column", "labels.npy": "error: token 1 is negative",
		"excel.csv": texts, "excel.tsv": texts, "array.json.zst": texts,
	}
	for name := range strings.FieldsSeq("none snappy gzip brotli lz4 zstd groups v2") {
		cases[name+".parquet"] = texts
	}
	for name := range strings.FieldsSeq("uint8 int16 uint16 int32 uint32 int64 big-endian rows") {
		cases[name+".npy"] = ids
	}
	for name, want := range cases {
		t.Run(name, func(t *testing.T) {
			contents := fixture(t, name)
			inFolder(t, files{name: contents, "upper/" + strings.ToUpper(name): contents, "bare/data": contents, "zipped/data.gz": gzipped(contents)})
			for _, input := range []string{name, "upper", "bare", "b*/*", "zipped", "-"} {
				if input == "zipped" && strings.HasSuffix(name, ".zst") {
					continue
				}
				got, c := read(t, Options{Field: "text", Stdin: strings.NewReader(contents)}, input)
				if !matches(got, want) {
					t.Errorf("%s: got %q", input, got)
				} else if s := c.Sources(); want == texts && (s[0].Documents != 5 || s[0].SkippedRecords != 1 || s[0].Tokens != c.Len()) {
					t.Errorf("%s: got %+v", input, s)
				}
			}
		})
	}
}

func TestFieldErrorsListTheFields(t *testing.T) {
	for _, name := range []string{"testdata/snappy.parquet", "testdata/excel.csv", "testdata/array.json.zst"} {
		_, err := Open(t.Context(), []string{name}, Options{Field: "body"})
		if e, ok := errors.AsType[*FieldError](err); !ok || e.Path != name || !slices.Contains(e.Fields, "text") {
			t.Errorf("%s: %v", name, err)
		}
	}
	for _, field := range []string{"id", "messages"} {
		if got, _ := read(t, Options{Field: field}, "testdata/snappy.parquet"); !matches(got, "error: is not a string") {
			t.Errorf("%s: %s", field, got)
		}
	}
}

func TestDamagedParquetIsRefusedInOneLine(t *testing.T) {
	whole := fixture(t, "groups.parquet")
	for i := range whole {
		for _, b := range []string{"\x00", "\xff"} {
			got, _ := read(t, Options{Stdin: strings.NewReader(whole[:i] + b + whole[i+1:])}, "-")
			if strings.HasPrefix(got, "error: ") && (!strings.HasPrefix(got, "error: standard input: ") || strings.Contains(got, "\n")) {
				t.Errorf("byte %d: %q", i, got)
			}
		}
	}
}

func TestProseIsNotTakenForRecords(t *testing.T) {
	for _, text := range []string{
		`Send {"text":"a"} to it.`, "[1] A note\n{on \"text\"}", "{{Infobox}}", `{\rtf1 a}`, `["Hello," she said]`, "PAR1 is a gene",
		"Text\nof a note", "One, two\nthree, four\nfive, six\n", "\tone\n\ttwo\n\tthree\n", "1,2\n3,4\n5,6\n", "# Use\n```\n{\"text\": 1}\n```\n",
	} {
		if got, _ := read(t, Options{Stdin: strings.NewReader(text)}, "-"); got != "|"+text {
			t.Errorf("%q: got %q", text, got)
		}
	}
}

func TestFormatTextReadsAnyTextWhole(t *testing.T) {
	contents := files{"d/a.csv": "id,text\n1,a\n", "d/b.txt": `[{"text":"b"}]<|endoftext|>`, "d/c.json": "<|endoftext|>{}"}
	inFolder(t, contents)
	if got, _ := read(t, Options{Format: Text}, "d"); got != "|id,text\n1,a\n|[{\"text\":\"b\"}]|||{}" {
		t.Errorf("got %q", got)
	}
}

func TestOneSeparatorStandsBetweenDocuments(t *testing.T) {
	const end = "<|endoftext|>"
	inFolder(t, files{
		"ended.jsonl": `{"text":"a` + end + `"}` + "\n" + `{"text":"b` + end + `\n"}`,
		"both.csv":    "text\n" + end + "a" + end + "\n" + end + "\nb" + end + "c\n",
		"d/1.txt":     "a" + end + "\n", "d/2.txt": end + "b", "lone.txt": end + "a" + end + "\n",
	})
	for name, want := range map[string]string{"ended.jsonl": "|a|b", "both.csv": "|a|b|c", "d": "|a|b", "lone.txt": "||a|\n"} {
		if got, _ := read(t, Options{}, name); got != want {
			t.Errorf("%s: got %q", name, got)
		}
	}
	if got, _ := read(t, Options{LiteralEndOfText: true}, "d"); got != "|a"+end+"\n|"+end+"b" {
		t.Errorf("literal: got %q", got)
	}
}

func TestANamedEncodingLeavesOtherFilesAlone(t *testing.T) {
	inFolder(t, files{
		"old/1.txt": "\x80", "old/2.txt": "€", "old/3.txt": "\xff\xfe\xac\x20",
		"wide/1.txt": littleEndian(utf16.Encode([]rune("a €"))), "wide/2.txt": "b €\n",
		"ends/mac.txt": "a\rb\r", "ends/unix.log": "1%\r2%\r3%\n", "mac.csv": "id,text\r1,\"a\nb\"\r2,c",
	})
	for _, c := range [][3]string{
		{"old", "windows-1252", "|€|€|€"}, {"wide", "utf-16le", "|a €|b €\n"}, {"wide", "", "error: 1.txt: it is not UTF-8"},
		{"ends", "", "|a\nb\n|1%\r2%\r3%\n"}, {"mac.csv", "", "|a\nb|c"},
	} {
		if got, _ := read(t, Options{Encoding: c[1]}, c[0]); !matches(got, c[2]) {
			t.Errorf("%q: got %q", c, got)
		}
	}
	start := strings.Repeat("a ", 9000)
	for _, end := range []string{"€", "\x80"} {
		if got, _ := read(t, Options{Encoding: "windows-1252", Stdin: strings.NewReader(start + end)}, "-"); got != "|"+start+"€" {
			t.Errorf("piped %q: got %q", end, strings.TrimPrefix(got, "|"+start))
		}
	}
}
