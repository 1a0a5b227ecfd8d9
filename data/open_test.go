package data

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/klauspost/compress/zstd"
	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/format/filekind"
	"github.com/gradus-ml/gradus/internal/format/tokenfile"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/tokenizer"
)

type files = map[string]string

// inFolder makes the test run in a new folder with these files.
func inFolder(t *testing.T, contents files) {
	t.Chdir(t.TempDir())
	for name, text := range contents {
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
}

func open(t *testing.T, options Options, names ...string) *Corpus {
	t.Helper()
	if options.Warn == nil {
		options.Warn = func(message string) { t.Error("warning:", message) }
	}
	corpus, err := Open(t.Context(), names, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { corpus.Close() })
	return corpus
}

func all(t rapid.TB, c *Corpus) []int32 {
	ids := make([]int32, c.Len())
	if err := c.Read(ids, 0); err != nil {
		t.Fatal(err)
	}
	return ids
}

func littleEndian(values any) string {
	raw, _ := binary.Append(nil, binary.LittleEndian, values)
	return string(raw)
}

func header(magic, version, count int32) string {
	return littleEndian([256]int32{magic, version, count})
}

func llmcFile(ids ...uint16) string { return header(20240520, 1, int32(len(ids))) + littleEndian(ids) }

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	w.Close()
	return out.String()
}

func zstdOf(text string) string {
	w, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))
	return string(w.EncodeAll([]byte(text), nil))
}

func TestEveryFormGivesTheSameTokens(t *testing.T) {
	const text, line = "Café\nau lait", `{"id":1,"text":"Café\nau lait"}`
	want := []uint16{50256, 34, 1878, 2634, 198, 559, 300, 4548} // from tiktoken
	forms := files{
		"clean.txt": text, "no-extension": text, "text.gz": gzipped(text), "misnamed.txt": gzipped(text),
		"members.gz":  gzipped(text[:4]) + gzipped(text[4:]),
		"windows.txt": "\ufeffCafé\r\nau lait",
		"utf16.txt":   littleEndian(utf16.Encode([]rune("\ufeffCafé\r\nau lait"))),
		"utf32.txt":   littleEndian([]rune("\ufeffCafé\r\nau lait")),
		"text.zst":    zstdOf(text), "frames.txt.zst": zstdOf(text[:4]) + zstdOf(text[4:]), "a.jsonl.zst": zstdOf(line),
		"array.json": "[\n  " + line + ",\n  {\"text\": \"\"}\n]\n", "array.txt": "[" + line + "]", "strings.json": `["Café\nau lait", ""]`,
		"indented.json": "{\n  \"Text\": \"Café\\nau lait\"\n}\n", "ended.jsonl": `{"text":"Café\nau lait<|endoftext|>"}`,
		"a.jsonl": "\ufeff\r\n" + line + "\r\n\r\n" + `{"text":""}`, "a.json": line, "A.JSONL.GZ": gzipped(line), "lines": line,
		"python.txt": `{"a\"NaN":NaN,"b":[Infinity,-Infinity],` + line[1:],
		"llmc.bin":   llmcFile(want...), "llmc.dat": llmcFile(want...), "llmc.bin.gz": gzipped(llmcFile(want...)),
		"nano.bin": littleEndian(want),
	}
	inFolder(t, forms)
	fingerprint := open(t, Options{}, "clean.txt").Fingerprint()
	for name, contents := range forms {
		piped := Options{Stdin: strings.NewReader(contents)}
		if name == "nano.bin" {
			piped.Format = Tokens
		}
		for _, c := range []*Corpus{open(t, Options{}, name), open(t, piped, "-")} {
			if got := all(t, c); !slices.EqualFunc(got, want, func(a int32, b uint16) bool { return a == int32(b) }) || c.Fingerprint() != fingerprint {
				t.Errorf("%s: got %v, %s", name, got, c.Fingerprint())
			}
		}
	}
}

func TestWideTokenFiles(t *testing.T) {
	old, llama := slices.Repeat([]int32{50256, 7}, 10), []int32{128000, 5}
	inFolder(t, files{"old.bin": littleEndian(old), "llama.bin": header(20240801, 7, 2) + littleEndian(llama)})
	c := open(t, Options{}, "old.bin", "llama.bin")
	if got := all(t, c); !slices.Equal(got, slices.Concat(old, llama)) {
		t.Errorf("got %v", got)
	}
	var file strings.Builder
	if err := c.Slice(19, 21).WriteTokens(t.Context(), &file); err != nil || file.String() != header(20240801, 7, 2)+littleEndian([]int32{7, 128000}) {
		t.Errorf("writing an id above 16 bits: %v, %q", err, file.String())
	}
	if err := FromTokens([]int32{1, -100}).WriteTokens(t.Context(), io.Discard); err == nil || !strings.Contains(err.Error(), "-100") {
		t.Errorf("writing a negative id: %v", err)
	}
}

func TestBadInputs(t *testing.T) {
	long := gzipped(strings.Repeat("some words ", 9000))
	for name, c := range map[string][2]string{
		"latin.txt":      {strings.Repeat("x\r\n", 9000) + "caf\xe9", "invalid UTF-8 at byte offset 27003"},
		"latin.jsonl":    {`{"text":"caf` + "\xe9" + `"}`, "invalid UTF-8 at byte offset 12"},
		"odd16.txt":      {"\xff\xfea\x00b", "invalid UTF-16LE at byte offset 4"},
		"field.jsonl":    {`{"body":"x"}`, `line 1 has no field "text", only ["body"]`},
		"nan.jsonl":      {`{"text":NaN}`, "not a string"},
		"array.json":     {`[{"text":"x"},`, "inside its JSON array"},
		"nomark.txt":     {littleEndian(utf16.Encode([]rune("Café au lait"))), "utf-16le without a byte-order mark"},
		"marked.txt":     {"\ufeffcaf\xe9", "invalid UTF-8 at byte offset 6"},
		"titled.txt":     {"# export\n{\"text\":\"a\"}\n", "under a title"},
		"fenced.txt":     {"```json\n[{\"text\":\"a\"}]\n```\n", "code fence"},
		"comma.txt":      {`{"text":"a",}`, "not a JSON object"},
		"table.txt":      {"id\ttext\n1\ta\n2\tb\n", "looks like a table"},
		"table":          {"id,joke\n1,a\n2,b\n", "looks like a table"},
		"sheet.csv":      {"PK\x03\x04\x00", "zip archive"},
		"text.xz":        {"\xfd7zXZ\x00", "unpack"},
		"window.zst":     {"\x28\xb5\x2f\xfd\x00\xa8\x09\x00\x00a", "window is larger than the limit of 128 MiB"},
		"cut.parquet":    {"PAR1\x15\x04\x15\x00\x00", "cut short"},
		"footer.parquet": {"PAR1\x15\xff\xff\xff\x7fPAR1", "limit of 32 MiB"},
		"raw.npy":        {"\x01\x00\x02\x00", "not the .npy file"},
		"int64.bin":      {littleEndian(slices.Repeat([]int64{50256, 7, 300}, 30)), "int64"},
		"same.bin":       {littleEndian(slices.Repeat([]int64{7}, 30)), "int64"},
		"ids.dat":        {littleEndian(append(slices.Repeat([]uint16{464, 3290, 13}, 30), 32)), "binary file"},
		"labels.bin":     {littleEndian([]int64{-100, 7, 300}), "int64"},
		"llama.bin":      {littleEndian(slices.Repeat([]int32{128000, 7, 300}, 30)), "int32"},
		"short.bin":      {littleEndian([]int32{50256, 7, 300}), "int32"},
		"float.bin":      {littleEndian([]float32{50256, 7, 300}), "floating-point"},
		"double.bin":     {littleEndian([]float64{50256, 7, 300}), "floating-point"},
		"swapped.bin":    {"\x00\x00\xc4\x50\x00\x00\x00\x07\x00\x00\x01\x2c", "big-endian"},
		"cut.txt.gz":     {long[:len(long)-20], "can't decompress"},
		"cut.bin.gz":     {strings.TrimSuffix(gzipped(strings.Repeat("\x01\x02", 9000)), "\x00"), "can't decompress"},
		"photo.jpg":      {"\xff\xd8\xff\xe0\x00\x10JFIF\x00", "binary file"},
		"text.zst":       {"\x28\xb5\x2f\xfd\x00", "can't decompress"},
		"half.bin":       {llmcFile(1, 2, 3)[:1028], "counts 3 tokens"},
		"long.bin.gz":    {gzipped(llmcFile(1) + "xx"), "counts 1 tokens"},
		"header.bin":     {llmcFile(1)[:100], "inside its header"},
		"huge.bin":       {header(20240520, 1, 1<<31-1), "2147483647 tokens"},
		"minus.bin":      {header(20240520, 1, -1), "-1 tokens"},
		"future.bin":     {header(20240520, 2, 0), "version 2"},
		"odd.bin":        {"\x01\x02\x03", "not a whole number"},
		"model.bin":      {header(20240326, 3, 1024), "llm.c checkpoint"},
		"page.bin":       {"<!DOCTYPE html><html></html>", "HTML"},
		"words.bin":      {strings.Repeat("some words ", 10), "text file"},
		"lfs.txt":        {"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"},
	} {
		t.Run(name, func(t *testing.T) {
			inFolder(t, files{name: c[0]})
			_, err := Open(t.Context(), []string{name}, Options{Tokenizer: tokenizer.Bytes()})
			if err == nil || !strings.HasPrefix(err.Error(), name+": ") || !strings.Contains(err.Error(), c[1]) {
				t.Errorf("got %v, want %q", err, c[1])
			}
		})
	}
}

func TestIDsDoNotDependOnHowTheStreamIsCut(t *testing.T) {
	bits := []string{"a", "word", " ", " ", "\n", "'", "'s", "ll", "7", "!", "語", "😀", "<|endoftext|>", "<|end", "|>", "\u0301"}
	tokenizers := []*tokenizer.Tokenizer{tokenizer.GPT2(), tokenizer.Bytes(), load(t, fixtures+"smollm"), load(t, fixtures+"qwen"), wideTokenizer(t)}
	document := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(bits), 20, 120), func(s []string) string { return strings.Join(s, "") })
	proptest.Check(t, func(t *rapid.T) {
		options := Options{
			Tokenizer:        rapid.SampledFrom(tokenizers).Draw(t, "tokenizer"),
			LiteralEndOfText: rapid.Bool().Draw(t, "literal"),
			Threads:          rapid.IntRange(1, 7).Draw(t, "threads"),
			Format:           Text,
		}
		encode := options.Tokenizer.Encode
		if options.LiteralEndOfText {
			encode = options.Tokenizer.EncodeLiteral
		}
		var want []int32
		c, err := build(t.Context(), options, func(b *builder) (err error) {
			b.encoder.jobBytes = rapid.IntRange(1, 60).Draw(t, "job size")
			for _, text := range rapid.SliceOfN(document, 1, 3).Draw(t, "documents") {
				want = slices.Concat(want, []int32{options.Tokenizer.EndOfText()}, encode(text))
				err = errors.Join(err, b.encoder.document(strings.NewReader(text)))
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
		if got := all(t, c); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestLargeTextGoesToDiskAndLeavesNothing(t *testing.T) {
	text, dir := strings.Repeat("0123456789abcdef\n", memoryBytes/30), t.TempDir()
	var done, total int64
	c, err := FromText(t.Context(), text, Options{
		Tokenizer: tokenizer.Bytes(), NoSeparators: true, ScratchDir: dir, Warn: func(string) {},
		Progress: func(d, t int64) { done, total = d, t },
	})
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := tokenizer.Bytes().Decode(all(t, c)); string(got) != text || c.shards[0].source.(*store).file == nil {
		t.Error("the text did not come back from the disk")
	}
	if done != int64(len(text)) || total != done {
		t.Errorf("progress ended at %d of %d", done, total)
	}
	if err := c.Close(); err != nil {
		t.Fatal(err)
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestEndlessWordIsRefused(t *testing.T) {
	if testing.Short() {
		t.Skip("reads 16 MiB")
	}
	if _, err := FromText(t.Context(), strings.Repeat("a", maxWord+100), Options{}); err == nil || !strings.Contains(err.Error(), "16 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestCancellingEndsAWaitForInput(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	reader, writer := io.Pipe()
	defer writer.Close()
	go func() {
		_, _ = io.WriteString(writer, "the start")
		cancel()
	}()
	if _, err := Open(ctx, []string{"-"}, Options{Stdin: reader}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func FuzzOpen(f *testing.F) {
	for _, seed := range []string{
		"text\r\n", "a\rb\r<|endoftext|>c", `{"text":"\ud83d\ude00\ufffd"}`, "{\"text\":null,\"a\":NaN}\n\n{\"text\":\"b\"}\n", "\xff\xfea\x00",
		"\x00\x00\xfe\xff\x00\x00\x00a", llmcFile(1, 2), gzipped("text"), header(20240801, 7, 1) + "\xff\xff\xff\xff",
		`[{"text":"a"}, "b"]`, "A title\nid;text\n1;\"a\n\"\"b\"\n", fixture(f, "int64.npy"), fixture(f, "snappy.parquet"),
	} {
		for format := range uint8(5) {
			f.Add([]byte(seed), format, false)
		}
	}
	for _, name := range strings.Fields(`array.json.zst excel.csv excel.tsv big-endian.npy rows.npy uint8.npy uint16.npy
		none.parquet gzip.parquet zstd.parquet lz4.parquet brotli.parquet groups.parquet v2.parquet`) {
		f.Add([]byte(fixture(f, name)), uint8(0), false)
	}
	f.Add(tokenfile.Append(tokenfile.Header(2, 2, "bytes"), []int32{1, 2}, 2), uint8(0), false)
	f.Add([]byte("\x8c\xea\r\n"), uint8(0), true)
	f.Fuzz(func(t *testing.T, contents []byte, format uint8, legacy bool) {
		read := func(contents string) (ids []int32, message string) {
			options := Options{
				Tokenizer: tokenizer.Bytes(), Format: []Format{Auto, Text, JSONLines, Tokens, CSV}[format%5],
				Stdin: strings.NewReader(contents), Warn: func(string) {},
			}
			if legacy {
				options.Encoding = "shift_jis"
			}
			c, err := Open(t.Context(), []string{"-"}, options)
			if err != nil {
				message = err.Error()
				if !strings.HasPrefix(message, "standard input: ") || strings.Contains(message, "\n") {
					t.Errorf("error %q", message)
				}
				return nil, message
			}
			defer c.Close()
			ids = all(t, c)
			outside := slices.ContainsFunc(ids, func(id int32) bool { return id < 0 || id > 255 })
			if err := c.CheckVocab(t.Context(), 256); (err != nil) != outside {
				t.Errorf("CheckVocab: %v", err)
			}
			return ids, ""
		}
		ids, message := read(string(contents))
		// No mutation of a gzip file passes its checksum, so they are compressed here.
		if kind := filekind.Of(contents); kind != filekind.Gzip && kind != filekind.Zstd {
			var zipped strings.Builder
			w, _ := gzip.NewWriterLevel(&zipped, gzip.NoCompression)
			_, _ = w.Write(contents)
			w.Close()
			if again, againMessage := read(zipped.String()); !slices.Equal(again, ids) || againMessage != message {
				t.Errorf("got %v, %q, but with gzip %v, %q", ids, message, again, againMessage)
			}
		}
	})
}
