package tokens

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
)

// edited returns a folder's files with the first old in one of them replaced.
func edited(t *testing.T, name, file, old, replacement string) hftokenizer.Files {
	files := folder(name)
	if !bytes.Contains(files[file], []byte(old)) {
		t.Fatalf("%s/%s has no %s", name, file, old)
	}
	files[file] = bytes.Replace(files[file], []byte(old), []byte(replacement), 1)
	return files
}

func TestRefusalsNameTheirCause(t *testing.T) {
	for _, c := range []struct {
		old, new, phrase string
		sound            bool
	}{
		{`"type":"BPE"`, `"type":"WordPiece"`, "a WordPiece tokenizer", true},
		{`"type":"BPE"`, `"vocab":[["a",-1.5]]`, "a Unigram tokenizer", true},
		{`"byte_fallback":false`, `"byte_fallback":true`, "byte_fallback", true},
		{`"dropout":null`, `"dropout":0.1`, "dropout", true},
		{`"end_of_word_suffix":null`, `"end_of_word_suffix":"</w>"`, "end_of_word_suffix", true},
		{`"continuing_subword_prefix":null`, `"continuing_subword_prefix":"##"`, "continuing_subword_prefix", true},
		{`"type":"ByteLevel"`, `"type":"Metaspace"`, "without the ByteLevel", true},
		{`"type":"Split"`, `"type":"ByteLevel"`, "a second ByteLevel", true},
		{`"type":"Split"`, `"type":"UnicodeScripts"`, "UnicodeScripts", true},
		{`"NFC"`, `"Precompiled"`, "Precompiled", true},
		{`"Isolated"`, `"Alone"`, "Alone", true},
		{`"post_processor":null`, `"post_processor":{"type":"Mine"}`, "Mine", true},
		{`(?i:`, `(?m:`, "the option (?m:", true},
		{`\\p{N}|`, `\\p{N}{1,3}+|`, "counted repeat", true},
		{`\\p{N}|`, `[[:alpha:]]|`, "[:alpha:]", true},
		{`\\p{N}|`, `\\K|`, `\K`, true},
		{`\\p{N}|`, `(|`, "missing closing )", true},
		{`{"type":"NFC"}`, `{"type":"Prepend","prepend":"` + strings.Repeat("x", 70000) + `"}`, "times as long", true},
		{`"<think>"`, `"` + strings.Repeat("x", 2000) + `"`, "1024 bytes", true},
		{`"vocab":{`, `"vocab":{"x y":2000000000,`, "2000000000", false},
		{`"vocab":{`, `"vocab":{"x y":7,`, "same id", false},
		{`"vocab":{`, `"vocab":{"a":999,`, "twice", false},
		{`"merges":[`, `"merges":[["a","語"],`, "merge 1 needs", false},
		{`"merges":[`, `"merges":["a b c",`, "merge 1", false},
		{`"merges":[`, `"merges":[["a"],`, "merge 1", false},
		{`"id":400`, `"id":400.0`, "added_tokens/0/id", false},
		{`"lstrip":false`, `"lstrip":3`, "lstrip", false},
		{`"model":`, "\n\n,", "line 3", false},
		{`{`, `<html>`, "JSON object", false},
	} {
		_, err := Parse(edited(t, "qwen", hftokenizer.TokenizerFile, c.old, c.new), ModelKeys{})
		message := fmt.Sprint(err)
		if errors.Is(err, ErrUnsupported) != c.sound || !strings.HasPrefix(message, "tokenizer.json: ") || !strings.Contains(message, c.phrase) {
			t.Errorf("%.60s: %s", c.new, message)
		}
	}
	for phrase, files := range map[string]hftokenizer.Files{
		"spiece.model: a SentencePiece": {"spiece.model": nil},
		"vocab.txt: a WordPiece":        {"vocab.txt": nil},
		"it needs merges.txt":           {hftokenizer.VocabFile: nil},
		"no tokenizer.json":             {hftokenizer.ConfigFile: nil},
		"CLIPTokenizer":                 edited(t, "gpt2-vocab", hftokenizer.ConfigFile, "GPT2", "CLIP"),
		"split_special_tokens":          edited(t, "qwen", hftokenizer.ConfigFile, "{", `{"split_special_tokens":true,`),
		"merges.txt: merge 1":           edited(t, "gpt2-vocab", hftokenizer.MergesFile, "\n", "\nab\n"),
		"it has 0 merges":               {hftokenizer.VocabFile: folder("qwen-vocab")[hftokenizer.VocabFile], hftokenizer.MergesFile: nil},
		"generation_config.json: ":      edited(t, "qwen", hftokenizer.GenerationFile, "401", `"end"`),
	} {
		if _, err := Parse(files, ModelKeys{}); !strings.Contains(fmt.Sprint(err), phrase) {
			t.Errorf("got %v, want %s", err, phrase)
		}
	}
}

func TestAnExponentialPatternIsRefused(t *testing.T) {
	if testing.Short() {
		t.Skip("waits for a time limit")
	}
	t.Parallel()
	if _, err := Parse(edited(t, "qwen", hftokenizer.TokenizerFile, `(?i:`, `(a|aa|\\w\\w)+\\1b|(?i:`), ModelKeys{}); !errors.Is(err, ErrUnsupported) {
		t.Errorf("got %v", err)
	}
}

func TestAnAddedTokenDecodesAsItsText(t *testing.T) {
	tok := must(Parse(hftokenizer.Files{hftokenizer.TokenizerFile: []byte(`{"added_tokens":[{"content":"<é>"},{"content":"ü "}],
		"pre_tokenizer":{"type":"ByteLevel"},"model":{"vocab":{"<é>":0},"merges":[]}}`)}, ModelKeys{}))
	if got := string(must(tok.Decode(tok.Encode("<é>ü ")))); got != "<é>ü " {
		t.Errorf("got %q", got)
	}
}

func TestSettings(t *testing.T) {
	bare := hftokenizer.Files{hftokenizer.TokenizerFile: folder("qwen")[hftokenizer.TokenizerFile]}
	for want, tok := range map[string]*Tokenizer{
		"1 [1] [] {{ messages }}": must(Parse(folder("smollm"), ModelKeys{})),
		"0 [1 0] [] {{ x }}": must(Parse(edited(t, "smollm", hftokenizer.ConfigFile, `"{{ messages }}"`,
			`[{"name":"default","template":"{{ x }}"},{"name":"tools","template":"y"}]`), ModelKeys{EOS: []int32{1, 0, 50256}})),
		"400 [401 400] [] ": must(Parse(folder("qwen"), ModelKeys{EOS: []int32{7}})),
		"400 [400] [] ":     must(Parse(bare, ModelKeys{})),
		"401 [401] [400] ":  must(Load("testdata/llama3")),
		"400 [400] [401] ":  must(Load("testdata/gpt2-vocab")),
		"-1 [] [] ":         must(Parse(withParts("qwen", map[string]any{"added_tokens": nil}), ModelKeys{})),
	} {
		if got := fmt.Sprint(tok.EndOfText(), tok.EndIDs(), tok.StartIDs(), " ", tok.ChatTemplate()); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestVocabulary(t *testing.T) {
	for name, want := range map[string]SplitRule{"smollm": SplitDigitsGPT2, "qwen-vocab": SplitQwen2, "llama3": SplitLlama3, "gpt2-vocab": SplitGPT2} {
		if got := must(Load("testdata/" + name)).Vocabulary(); got.Split != want || got.PrefixSpace != (name == "gpt2-vocab") {
			t.Errorf("%s splits as %q, with a prefix space: %v", name, got.Split, got.PrefixSpace)
		}
	}
	v := must(Load("testdata/qwen")).Vocabulary()
	if want := []Token{{"<|im_end|>", Special, false}, {"<think>", Added, false}}; !slices.Equal(v.Tokens[401:], want) || v.BOS != None || v.EOS != 401 {
		t.Errorf("got %v, BOS %d, EOS %d", v.Tokens[401:], v.BOS, v.EOS)
	}
	if got := "#version: 0.2\n" + strings.Join(v.Merges, "\n") + "\n"; got != string(folder("qwen-vocab")[hftokenizer.MergesFile]) {
		t.Errorf("the merges are %q", got)
	}
}

func TestNamesFollowTheIDs(t *testing.T) {
	qwen := must(Load("testdata/qwen"))
	// Stored runs and token files hold names.
	if other := must(Load("testdata/qwen-vocab")); qwen.Name() != "bpe-08230cb304238273" || other.Name() != qwen.Name() {
		t.Errorf("one tokenizer is named %s and %s", qwen.Name(), other.Name())
	}
	sums := map[string][2]uint32{}
	for _, c := range fixtures().Cases {
		if other, seen := sums[c.Name()]; seen && other != [2]uint32{c.Plain, c.Literal} {
			t.Errorf("two tokenizers with other ids are named %s", c.Name())
		}
		sums[c.Name()] = [2]uint32{c.Plain, c.Literal}
	}
	files := Bytes().Files()
	files["added_tokens.json"] = []byte(`{"[PAD]":256}`)
	padded := must(Parse(files, ModelKeys{}))
	if padded.Name() == BytesName || !padded.Reads(BytesName) || Bytes().Reads(padded.Name()) || padded.Reads(GPT2Name) || qwen.Reads(BytesName) {
		t.Errorf("a tokenizer should read its own ids, and those it had before tokens were added")
	}
}

func TestAPrefixSpaceInTheSettingsCounts(t *testing.T) {
	files := Bytes().Files()
	files[hftokenizer.ConfigFile] = []byte(`{"add_prefix_space":true}`)
	if got := must(Parse(files, ModelKeys{})).Encode("a"); !slices.Equal(got, []int32{' ', 'a'}) {
		t.Errorf("got %v", got)
	}
}

func TestFilesAsWindowsSavesThem(t *testing.T) {
	for _, name := range []string{"qwen", "gpt2-vocab"} {
		files := folder(name)
		for file, text := range files {
			files[file] = append([]byte("\ufeff"), bytes.ReplaceAll(append(text, '\n'), []byte("\n"), []byte("\r\n"))...)
		}
		if got, err := Parse(files, ModelKeys{}); err != nil || got.Name() != must(Load("testdata/"+name)).Name() {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestLoad(t *testing.T) {
	dir := t.TempDir()
	renamed := filepath.Join(dir, "mine.json")
	must(0, os.WriteFile(renamed, folder("smollm")[hftokenizer.TokenizerFile], 0o644))
	alone, beside := must(Load(renamed)), must(Load("testdata/smollm/tokenizer.json"))
	if alone.Name() != beside.Name() || alone.ChatTemplate() != "" || beside.ChatTemplate() == "" {
		t.Errorf("got %s with %q, and %s with %q", alone.Name(), alone.ChatTemplate(), beside.Name(), beside.ChatTemplate())
	}
	must(0, os.WriteFile(filepath.Join(dir, hftokenizer.TokenizerFile), nil, 0o644))
	must(0, os.Truncate(filepath.Join(dir, hftokenizer.TokenizerFile), hftokenizer.MaxSize+1))
	for path, phrase := range map[string]string{
		dir: "64 MiB", "testdata": "no tokenizer.json", "absent": "absent: ", "testdata/qwen-vocab/vocab.json": "its folder", "testdata/cases.json": "no vocabulary",
	} {
		if _, err := Load(path); err == nil || !strings.HasPrefix(err.Error(), path) || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	const model = `"model":{"vocab":{"a":0,"b":1,"ab":2,"Ġ":3},"merges":["a b"],"unk_token":"a"}}`
	f.Add([]byte(`{"pre_tokenizer":{"type":"ByteLevel"},"added_tokens":[{"content":" b","lstrip":true}],`+model), []byte(`{"eos_token":"b"}`), "ab b")
	f.Add([]byte(`{"normalizer":{"type":"NFC"},"post_processor":{"type":"BertProcessing","cls":["a",0],"sep":["b",1]},"pre_tokenizer":{"type":"Sequence",`+
		`"pretokenizers":[{"type":"Split","pattern":{"Regex":"[a[b]]{1,2}(?=\\s)|\\w"},"behavior":"Removed"},{"type":"ByteLevel"}]},`+model),
		[]byte(`{"added_tokens_decoder":{"4":{"content":"c","rstrip":true}},"extra_special_tokens":{"x":"y"}}`), "e\u0301 \xffc ")
	f.Add([]byte(`{"a":0,"b":1,"ab":2}`), []byte("#version: 0.2\r\na b\n"), "ab")
	const vocab = `{"a":0,"b":1,"ab":2}`
	for _, settings := range []string{
		`{"<c>":3}`, `{"eos_token":{"content":"b"},"additional_special_tokens":["<c>"]}`, `{"eos_token_id":[1,2],"pad_token_id":null}`,
		`{"tokenizer_class":"Qwen2Tokenizer","add_bos_token":true,"bos_token":"a","chat_template":[{"name":"default","template":"a"}]}`,
	} {
		f.Add([]byte(vocab), []byte(settings), "ab<c>")
	}
	others := []string{hftokenizer.ConfigFile, hftokenizer.GenerationFile, "added_tokens.json", "special_tokens_map.json", "chat_template.json", "chat_template.jinja"}
	f.Fuzz(func(t *testing.T, first, second []byte, text string) {
		folders := []hftokenizer.Files{
			{hftokenizer.TokenizerFile: first}, {hftokenizer.TokenizerFile: first, hftokenizer.ConfigFile: second},
			{hftokenizer.VocabFile: first, hftokenizer.MergesFile: second},
		}
		for _, name := range others {
			folders = append(folders, hftokenizer.Files{hftokenizer.VocabFile: []byte(vocab), hftokenizer.MergesFile: []byte("a b\n"), name: second})
		}
		for _, files := range folders {
			tok, err := Parse(files, ModelKeys{})
			if message := fmt.Sprint(err); len(message) > 1500 || strings.Contains(message, "\n") {
				t.Errorf("the error is %q", message)
			}
			if err != nil {
				continue
			}
			text = text[:min(len(text), 16)] // a pattern may take exponential time
			if _, err := tok.Decode(tok.EncodePrompt(text)); err != nil || len(tok.Vocabulary().Tokens) != tok.VocabSize() {
				t.Errorf("%q: %v", text, err)
			}
			if cut := tok.LastCut([]byte(text), len(text), false); cut > 0 &&
				!slices.Equal(tok.Append(tok.Encode(text[:cut]), text[cut:], Options{Continued: true}), tok.Encode(text)) {
				t.Errorf("cutting %q at %d changes the ids", text, cut)
			}
		}
	})
}
