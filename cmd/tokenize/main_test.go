package main

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/cli/clitest"
)

func inFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"a.txt": "Hello, world!", "b.jsonl": `{"body":"Hello"}`, "latin.txt": "Caf\xe9", "empty.txt": "", "photo.png": "\x89PNG\x00",
	} {
		if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func expect(t *testing.T, want string, args ...string) {
	t.Helper()
	if got := clitest.RunWithInput(t, command(), "<|endoftext|>", args...).OK(t).Stdout; got != want {
		t.Errorf("%v: got %q, want %q", args, got, want)
	}
}

func TestPrint(t *testing.T) {
	inFolder(t)
	expect(t, "15496 11 995 0\n", "-print", "a.txt")
	expect(t, `{"ids":[15496,11,995,0]}`+"\n", "-json", "-print", "a.txt")
	expect(t, "\n", "-print", "empty.txt")
	expect(t, "50256\n", "-print", "-")
	if got := clitest.RunWithInput(t, command(), "id,joke\n1,Hello\n", "-print", "-", "-field", "joke").OK(t).Stdout; got != "15496\n" {
		t.Errorf("a piped table gave %q", got)
	}
	expect(t, "27 91 437 1659 5239 91 29\n", "-print", "-", "-literal-eot")
	expect(t, "67 97 102 195 169\n", "-print", "latin.txt", "-encoding", "windows-1252", "-tokenizer", "bytes")
}

func TestWrite(t *testing.T) {
	inFolder(t)
	for range 2 { // a token file may be replaced
		expect(t, "out.bin: 7 tokens\n", "-out", "out.bin", "-field", "body", "a.txt", "b.jsonl")
	}
	expect(t, "50256 15496 11 995 0 50256 15496\n", "-print", "out.bin")
	expect(t, `{"path":"s_000000.bin","tokens":4}`+"\n"+`{"path":"s_000001.bin","tokens":3}`+"\n",
		"-json", "-o", "s.bin", "-shard-tokens", "6", "out.bin")
	expect(t, "50256 15496 11 995 0 50256 15496\n", "-print", "s_*.bin")
	clitest.Run(t, command(), "-o", "out.bin", "*.bin").Fails(t, 1, "out.bin is also among the inputs")
}

func TestAModelsOwnTokenizer(t *testing.T) {
	inFolder(t)
	const own = `{"added_tokens":[{"content":"</s>","special":true},{"content":"<s>","special":true}],"pre_tokenizer":{"type":"ByteLevel"},
		"post_processor":{"type":"RobertaProcessing","cls":["<s>",1],"sep":["</s>",0]},
		"model":{"vocab":{"</s>":0,"<s>":1,"l":2,"ll":70000},"merges":["l l"]}}`
	if err := os.WriteFile("own.json", []byte(own), 0o644); err != nil {
		t.Fatal(err)
	}
	expect(t, "70000 2\n", "-tokenizer", "own.json", "-print", "a.txt")
	expect(t, "out.bin: 3 tokens\n", "-tokenizer", "own.json", "-o", "out.bin", "a.txt")
	expect(t, "1 70000 2\n", "-print", "out.bin")
	clitest.Run(t, command(), "-tokenizer", "bytes", "-print", "out.bin").Fails(t, 1, "tokenize it again")
	clitest.Run(t, command(), "-o", "mixed.bin", "a.txt", "out.bin").Fails(t, 1, "not with gpt2")
}

func TestEachTokenIsGivenOnce(t *testing.T) {
	inFolder(t)
	save := func(text string) {
		if err := errors.Join(os.MkdirAll("d", 0o755), os.WriteFile("d/a.txt", []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct{ text, shard, files, ids string }{
		{"Hello, world!", "2", "a.txt t_000000.bin t_000001.bin t_000002.bin", "15496 11 995 0"},
		{"Hello, world!", "3", "a.txt t_000000.bin t_000001.bin", "15496 11 995 0"},
		{"Hello, world", "9", "a.txt t_000000.bin", "15496 11 995"},
		{"Hello", "", "a.txt t.bin", "15496"},
		{"Hello,", "2", "a.txt t_000000.bin t_000001.bin", "15496 11"},
	} {
		save(c.text)
		args := []string{"-o", "d/t.bin", "d"}
		if c.shard != "" {
			args = append(args, "-shard-tokens", c.shard)
		}
		clitest.Run(t, command(), args...).OK(t)
		if names, _ := fs.Glob(os.DirFS("d"), "*"); strings.Join(names, " ") != c.files {
			t.Errorf("%v: left %v", c, names)
		}
		expect(t, "50256 "+c.ids+"\n", "-print", "d/*.bin")
		expect(t, c.ids+"\n", "-print", "d")
	}
	// Shards that are inputs are not stale.
	expect(t, "d/t.bin: 8 tokens\n", "-o", "d/t.bin", "d/t_*.bin", "a.txt")
	expect(t, "50256 15496 11\n", "-print", "d/t_*.bin")
	clitest.Run(t, command(), "-o", "d/t.bin", "d/t.bin", "a.txt").Fails(t, 1, "also among the inputs")
}

func TestRefusals(t *testing.T) {
	inFolder(t)
	for _, c := range []struct {
		status int
		phrase string
		args   []string
	}{
		{2, "-o OUT.bin", []string{"a.txt"}},
		{2, "name an input", []string{"-o", "out.bin"}},
		{2, "-print takes one file", []string{"-print", "a.txt", "b.jsonl"}},
		{2, "unknown encoding", []string{"-print", "a.txt", "-encoding", "klingon"}},
		{1, "latin.txt: invalid UTF-8 at byte offset 3; name its encoding with -encoding", []string{"-o", "out.bin", "a.txt", "latin.txt"}},
		{1, "-field", []string{"-o", "out.bin", "b.jsonl"}},
		{2, "already given", []string{"-print", "b.jsonl", "-field", "prompt", "-field", "completion"}},
		{2, "already given", []string{"-print", "a.txt", "-encoding", "gbk", "-encoding", "big5"}},
		{2, "already given", []string{"-print", "a.txt", "-data-format", "text", "-data-format", "csv"}},
		{2, "-field is for records", []string{"-print", "a.txt", "-field", "body"}},
		{1, "-data-format", []string{"-o", "out.bin", "photo.png"}},
		{1, "no text in empty.txt", []string{"-o", "out.bin", "empty.txt"}},
		{1, "absent.txt", []string{"-o", "out.bin", "absent.txt"}},
		{1, "a.txt exists and is a text file", []string{"-o", "a.txt", "latin.txt"}},
		{1, "there is no folder", []string{"-o", "absent/out.bin", "a.txt"}},
		{1, "is a folder", []string{"-o", ".", "a.txt"}},
	} {
		clitest.Run(t, command(), c.args...).Fails(t, c.status, c.phrase)
	}
	if left, _ := os.ReadDir("."); len(left) != 5 {
		t.Errorf("a refusal left a file: %v", left)
	}
}
