package modelfile

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/format/huggingface"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/nn"
)

var overwrite = ExportOptions{Overwrite: true}

func TestReplacingLeavesOnlyTheNewModelAndTheUsersFiles(t *testing.T) {
	mine := folder{}
	for _, name := range []string{"README.md", "notes.txt", "train.bin", "model.bin", "model-old.safetensors", "eval.json", ".gitattributes"} {
		mine[name] = []byte("mine")
	}
	want := readFolder(t, convert(t, "testdata/plain", "new", false))
	maps.Copy(want, mine)
	plain := readFolder(t, "testdata/plain")
	for name, old := range map[string]folder{
		"with a tokenizer": byteModel(t),
		"sharded":          readFolder(t, "testdata/sharded-bf16"),
		"of another type":  plain.withSetting(t, "model_type", "llama"),
		"config cut short": plain.with(huggingface.ConfigFile, plain[huggingface.ConfigFile][:20]),
		"odd shards": plain.with(huggingface.WeightsFile, nil).with("a.safetensors", plain[huggingface.WeightsFile]).
			with(huggingface.IndexFile, []byte(`{"weight_map":{"a":"a.safetensors","b":"notes.txt"}}`)),
	} {
		for _, part := range []string{
			"generation_config.json", "added_tokens.json", "special_tokens_map.json", "chat_template.jinja", "spiece.model",
			"pytorch_model.bin", "pytorch_model-00001-of-00002.bin", "pytorch_model.bin.index.json", "tf_model.h5",
			"adapter_config.json", "adapter_model.safetensors",
		} {
			old = old.with(part, []byte("{}"))
		}
		maps.Copy(old, mine)
		dir := old.write(t)
		check(t, os.Mkdir(filepath.Join(dir, huggingface.TemplatesDir), 0o777))
		check(t, os.WriteFile(filepath.Join(dir, huggingface.TemplatesDir, "tools.jinja"), []byte("x"), 0o666))
		source := open(t, "testdata/plain")
		if err := source.Convert(t.Context(), dir, ExportOptions{}); !errors.Is(err, ErrModelExists) {
			t.Errorf("%s: got %v", name, err)
		}
		check(t, source.Convert(t.Context(), dir, overwrite))
		if got := readFolder(t, dir); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: the folder holds %v", name, slices.Sorted(maps.Keys(got)))
		}
	}
}

func TestInputsAndOtherKindsAreNeverReplaced(t *testing.T) {
	plain, bin := readFolder(t, "testdata/plain"), contents(t, "testdata/plain.bin")
	var module bytes.Buffer
	check(t, nn.Save(&module, load(t, "testdata/plain")))
	for _, c := range []struct {
		files          folder
		from, to, want string // from is in the folder too, unless it is ""
	}{
		{folder{"a.bin": []byte("my notes")}, "", "a.bin", "a text file"},
		{folder{"a.bin": []byte("\x88\xd8\x34\x01\x01\x00\x00\x00")}, "", "a.bin", "token file"},
		{folder{"a.bin": []byte("PK\x03\x04")}, "", "a.bin", "pickle"},
		{folder{"a": []byte("my notes")}, "", "a", "it is a file"},
		{folder{huggingface.ConfigFile: []byte(`{"port":80}`)}, "", ".", "no model"},
		{folder{"vocab.json": []byte(`{"cat":"chat"}`)}, "", ".", "no model"},
		{folder{huggingface.WeightsFile: module.Bytes()}, "", ".", "no model"},
		{folder{"a.bin": bin}, "a.bin", "a.bin", "being converted"},
		{plain, ".", ".", "being converted"},
		{plain, huggingface.WeightsFile, ".", "being converted"},
		{plain.with("other.safetensors", plain[huggingface.WeightsFile]), "other.safetensors", ".", "being converted"},
		{plain.with(huggingface.PickleFile, bin), huggingface.PickleFile, ".", "being converted"},
	} {
		dir, from := c.files.write(t), "testdata/plain"
		if c.from != "" {
			from = filepath.Join(dir, c.from)
		}
		err := open(t, from).Convert(t.Context(), filepath.Join(dir, c.to), overwrite)
		expectError(t, err, c.want)
		if !errors.Is(err, fs.ErrExist) || errors.Is(err, ErrModelExists) || !reflect.DeepEqual(readFolder(t, dir), c.files) {
			t.Errorf("%s to %s: the files changed, or the error is of the wrong type: %v", c.from, c.to, err)
		}
	}
}

func TestAnInputIsKnownThroughLinks(t *testing.T) {
	dir, links := readFolder(t, "testdata/plain").with("a.bin", contents(t, "testdata/plain.bin")).write(t), t.TempDir()
	for _, name := range []string{huggingface.ConfigFile, huggingface.WeightsFile, "a.bin"} {
		if err := os.Symlink(filepath.Join(dir, name), filepath.Join(links, name)); err != nil {
			t.Skip(err)
		}
	}
	expectError(t, open(t, links).Convert(t.Context(), dir, overwrite), "being converted")
	expectError(t, open(t, filepath.Join(dir, "a.bin")).Convert(t.Context(), filepath.Join(links, "a.bin"), overwrite), "being converted")

	// Replacing a folder of links leaves what they lead to.
	check(t, open(t, "testdata/unusual").Convert(t.Context(), links, overwrite))
	expectLogits(t, dir, transformersLogits(t, "plain"))
}

func TestNothingIsWrittenIntoASave(t *testing.T) {
	dir, _ := saveRun(t, smallRecipe())
	f := open(t, dir)
	for _, name := range []string{"out.bin", "a/b"} {
		expectError(t, f.Convert(t.Context(), filepath.Join(f.Path, name), overwrite), "inside a run's save")
		check(t, f.Convert(t.Context(), filepath.Join(dir, name), ExportOptions{}))
	}
}

func TestExportKeepsATokenizerThatItCannotWrite(t *testing.T) {
	dir := byteModel(t).with(hftokenizer.TokenizerFile, []byte(`{"normalizer":{}}`)).write(t)
	expectError(t, exportGPT2(t, dir, load(t, dir).(*gpt2.Model), overwrite), "would delete it")
}
