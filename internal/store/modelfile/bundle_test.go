package modelfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/arch/builtin"
	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/format/huggingface"
	"github.com/gradus-ml/gradus/internal/format/numio"
	"github.com/gradus-ml/gradus/internal/store/hub/hubtest"
	"github.com/gradus-ml/gradus/internal/store/runstore"
	"github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/internal/testutil/recipetest"
	"github.com/gradus-ml/gradus/internal/text/sampling"
	"github.com/gradus-ml/gradus/internal/text/tokens"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/model/llama"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tokenizer"
)

// thinFolder is the export of a model of little but a vocabulary, with no tokenizer if t is nil.
func thinFolder(t *testing.T, config arch.Config, tok *tokenizer.Tokenizer) folder {
	model, err := config.Build()
	check(t, err)
	check(t, nn.Init(model, 1))
	dir := t.TempDir()
	check(t, Export(t.Context(), builtin.Table(), dir, config, model, ExportOptions{Tokenizer: tok}))
	return readFolder(t, dir)
}

func thinGPT2(vocab int) arch.Config {
	return builtin.GPT2(gpt2.Config{Layers: 1, Heads: 1, Width: 1, Vocab: vocab, Context: 4})
}

// throughRun saves a model as train does, and returns the run.
func throughRun(t *testing.T, f *File) string {
	model, err := f.Model(t.Context())
	check(t, err)
	description, err := f.Bundle.Description(f.Recipe)
	check(t, err)
	w, err := runstore.Create(t.TempDir(), runstore.Options{})
	check(t, err)
	defer w.Close()
	weights := runstore.File{Name: runstore.ModelFile, Write: func(w io.Writer) error { return nn.Save(w, model) }}
	_, err = w.Save(runstore.Contents{Model: description, Files: append(runstore.Attach(f.Bundle.Files), weights)})
	check(t, err)
	return w.Dir()
}

// idsIn returns a folder's bos, eos and pad ids as they are written.
func idsIn(t *testing.T, dir string) string {
	var config map[string]any
	check(t, json.Unmarshal(contents(t, dir, "config.json"), &config))
	return fmt.Sprint(config["bos_token_id"], config["eos_token_id"], config["pad_token_id"])
}

func TestATokenizerTravelsAndGivesTransformersIDs(t *testing.T) {
	for name, ids := range map[string]string{"chat": "0 [1 179] 3", "added": "0 0 <nil>"} {
		c := recipetest.CopyCarried(t, name)
		run := throughRun(t, open(t, c.Dir))
		exports := []string{convert(t, c.Dir, "out", false), convert(t, run, "out", true)}
		for _, model := range append(exports, c.Dir, filepath.Join(c.Dir, "model.safetensors"), run) {
			tok, err := open(t, model).Tokenizer()
			check(t, err)
			if got := tok.EncodePrompt(c.Prompt); !slices.Equal(got, c.PromptIDs) || !slices.Equal(tok.EndIDs(), c.Ends) {
				t.Errorf("%s: the prompt is %v, and the ends are %v", model, got, tok.EndIDs())
			}
		}
		for _, dir := range exports {
			c.ExpectIn(t, dir)
			if got := idsIn(t, dir); got != ids {
				t.Errorf("%s: the ids are %s, want %s", name, got, ids)
			}
		}
	}
}

func TestAnyEndIDsSurvive(t *testing.T) {
	added := open(t, "testdata/added")
	proptest.Check(t, func(r *rapid.T) {
		draw := rapid.SliceOfNDistinct(rapid.Int32Range(0, 270), 1, 3, rapid.ID)
		files, want := maps.Clone(added.Bundle.Files), draw.Draw(r, "config")
		keys := tokens.ModelKeys{EOS: want}
		if rapid.Bool().Draw(r, "overridden") {
			want = draw.Draw(r, "generation")
			files[hftokenizer.GenerationFile] = moduletest.Must(json.Marshal(map[string]any{"eos_token_id": want}))
		}
		e := export{config: added.Recipe.Config, bundle: parseBundle(files, keys, "")}
		var written tokens.ModelKeys
		check(t, json.Unmarshal(moduletest.Must(e.smallFiles(e.config.(arch.HuggingFace), numio.F32))["config.json"], &written))
		if ends := e.bundle.tokenizer.EndIDs(); !slices.Equal(ends, want) || !slices.Equal(written.EOS, want) {
			r.Fatalf("it ends at %v, and %v is written; want %v", ends, written.EOS, want)
		}
	})
}

func TestWhenTheTokenizerIsGuessed(t *testing.T) {
	bare := thinFolder(t, thinGPT2(50257), nil)
	llamaModel := moduletest.Must(llama.New(llama.Config{Layers: 1, Heads: 1, Width: 2, MLPWidth: 1, Vocab: 50257, Context: 4}))
	for name, c := range map[string]struct {
		files         folder
		want, refusal string
	}{
		"nothing says":       {bare, "gpt2", ""},
		"GPT-2's ids":        {bare.withSetting(t, "eos_token_id", 50256), "gpt2", ""},
		"bytes":              {thinFolder(t, thinGPT2(256), nil).withSetting(t, "eos_token_id", 50256), "bytes", ""},
		"another's ids":      {bare.withSetting(t, "eos_token_id", 0), "", "not GPT-2's"},
		"SentencePiece":      {bare.with("spiece.model", []byte("x")), "", "SentencePiece"},
		"half a tokenizer":   {bare.with("vocab.json", []byte("{}")), "", "merges.txt"},
		"only its settings":  {bare.with("tokenizer_config.json", []byte("{}")), "", "no tokenizer.json"},
		"a Llama":            {thinFolder(t, builtin.Llama(llamaModel.Config()), nil), "", "no tokenizer"},
		"more than the rows": {readFolder(t, "testdata/plain").with("tokenizer.json", contents(t, "testdata/chat/tokenizer.json")), "", "resize_token_embeddings"},
	} {
		dir := c.files.write(t)
		run := throughRun(t, open(t, dir))
		models := []string{dir, run, convert(t, run, "out", false)}
		if name != "a Llama" {
			bin := convert(t, run, "out.bin", false)
			models = append(models, bin, convert(t, bin, "out", false))
		}
		for _, model := range models {
			if f := open(t, model); f.Recipe.Tokenizer != c.want || f.Bundle.Name() != c.want {
				t.Errorf("%s: %s has the tokenizer %q", name, model, f.Recipe.Tokenizer)
			}
		}
		if _, err := open(t, dir).Tokenizer(); c.refusal != "" {
			expectError(t, err, dir, c.refusal)
			recipetest.Carried{Dir: dir}.ExpectIn(t, models[2])
		}
	}
}

func TestGPT2WithSettingsOfItsOwn(t *testing.T) {
	settings := []byte(`{"eos_token_id": [198, 50256], "pad_token_id": 50256}`)
	dir := thinFolder(t, thinGPT2(50257), nil).with(hftokenizer.GenerationFile, settings).write(t)
	exported := convert(t, throughRun(t, open(t, dir)), "out", false)
	tok, err := open(t, exported).Tokenizer()
	check(t, err)
	if tok.Name() != "gpt2" || !slices.Equal(tok.EndIDs(), []int32{198, 50256}) || idsIn(t, exported) != "<nil> [198 50256] 50256" ||
		!bytes.Equal(contents(t, exported, hftokenizer.GenerationFile), settings) ||
		!bytes.Contains(contents(t, exported, hftokenizer.ConfigFile), []byte(`"model_max_length": 4,`)) {
		t.Errorf("got %s, ending at %v, with the ids %s", tok.Name(), tok.EndIDs(), idsIn(t, exported))
	}
}

func TestADamagedTokenizerInASaveIsFound(t *testing.T) {
	run := throughRun(t, open(t, "testdata/chat"))
	path := filepath.Join(open(t, run).Path, hftokenizer.GenerationFile)
	check(t, os.WriteFile(path, bytes.Replace(contents(t, path), []byte("179"), []byte("178"), 1), 0o666))
	_, err := Open(t.Context(), builtin.Table(), run, Options{})
	expectError(t, err, "damaged", hftokenizer.GenerationFile)
}

func TestReplacingATokenizerOfTheSameIDsKeepsTheSettings(t *testing.T) {
	own := open(t, "testdata/chat").Bundle
	alone := folder{"words.json": own.Files[hftokenizer.TokenizerFile]}.write(t)
	named, err := OpenBundle(t.Context(), builtin.Table(), filepath.Join(alone, "words.json"), Options{})
	check(t, err)
	got := own.Replace(named)
	if !slices.Equal(got.tokenizer.EndIDs(), own.tokenizer.EndIDs()) || !bytes.Equal(got.Files[templateFile], own.Files[templateFile]) {
		t.Errorf("it ends at %v, with the template %q", got.tokenizer.EndIDs(), got.Files[templateFile])
	}
	if other := own.Replace(BundleOf(tokenizer.Bytes())); other.Name() != "bytes" || len(other.Files) > 0 {
		t.Errorf("got %+v", other)
	}
}

func TestAHubThatFailsIsNoReasonToGuess(t *testing.T) {
	server := hubtest.Start(t, "owner/model", thinFolder(t, thinGPT2(50257), nil).with("spiece.model", []byte("x")))
	server.Intercept = func(w http.ResponseWriter, r *http.Request, _ bool) bool {
		if path.Base(r.URL.Path) != "spiece.model" {
			return false
		}
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	}
	for _, offline := range []string{"", "1"} {
		t.Setenv("HF_HUB_OFFLINE", offline)
		_, err := Open(t.Context(), builtin.Table(), "owner/model", Options{})
		expectError(t, err, map[string]string{"": "503", "1": "not in the cache"}[offline])
	}
}

// fillCache does as Python's snapshot_download, which keeps no record of what a model lacks.
func fillCache(t *testing.T, home string, files folder) {
	repo := filepath.Join(home, "hub/models--owner--model")
	check(t, os.CopyFS(filepath.Join(repo, "snapshots", hubtest.Commit), os.DirFS(files.write(t))))
	check(t, os.CopyFS(filepath.Join(repo, "refs"), os.DirFS(folder{"main": []byte(hubtest.Commit)}.write(t))))
}

func TestPythonsCacheServesWithoutTheHub(t *testing.T) {
	chat := readFolder(t, "testdata/chat")
	for name, c := range map[string]struct {
		files            folder
		warning, refusal string
	}{
		"whole":         {files: chat},
		"no settings":   {files: chat.with(hftokenizer.ConfigFile, nil), warning: "lacks its tokenizer_config.json"},
		"weights alone": {files: thinFolder(t, thinGPT2(50257), nil), refusal: "not in the cache"},
	} {
		for _, offline := range []string{"1", ""} {
			server := hubtest.Start(t, "owner/model", nil)
			server.Intercept = func(w http.ResponseWriter, _ *http.Request, _ bool) bool {
				w.WriteHeader(http.StatusServiceUnavailable)
				return true
			}
			t.Setenv("HF_HUB_OFFLINE", offline)
			fillCache(t, server.Home, c.files)
			warning := ""
			f, err := Open(t.Context(), builtin.Table(), "owner/model", Options{Warn: func(message string) { warning += message }})
			check(t, err)
			f.Close()
			if _, err := f.Tokenizer(); c.refusal != "" {
				expectError(t, err, c.refusal)
			} else if err != nil || !strings.Contains(warning, c.warning) || offline != "" && c.warning == "" && warning != "" {
				t.Errorf("%s: got %v, and the warning %q", name, err, warning)
			}
			if server.Requests.Load() > 1 {
				t.Errorf("%s: %d requests", name, server.Requests.Load())
			}
		}
	}
}

func TestACacheWithoutTheTokenizerIsCompleted(t *testing.T) {
	c := recipetest.CopyCarried(t, "chat")
	files := readFolder(t, c.Dir)
	server := hubtest.Start(t, "owner/model", files)
	fillCache(t, server.Home, folder{"config.json": files["config.json"], "model.safetensors": files["model.safetensors"]})
	c.ExpectIn(t, convert(t, "owner/model", "out", false))
	server.Requests.Store(0)
	if open(t, "owner/model"); server.Requests.Load() > 2 { // the check for a newer commit, and its redirect
		t.Errorf("a cached model took %d requests", server.Requests.Load())
	}
}

func TestOpenBundle(t *testing.T) {
	c := recipetest.CopyCarried(t, "chat")
	files := readFolder(t, c.Dir)
	alone := files.with("model.safetensors", nil).with("config.json", nil)
	run := throughRun(t, open(t, c.Dir))
	expect := func(name string) {
		t.Helper()
		b, err := OpenBundle(t.Context(), builtin.Table(), name, Options{})
		check(t, err)
		if tok := b.tokenizer; !slices.Equal(tok.EncodePrompt(c.Prompt), c.PromptIDs) || !slices.Equal(tok.EndIDs(), c.Ends) {
			t.Errorf("%s gives %v, and ends at %v", name, tok.EncodePrompt(c.Prompt), tok.EndIDs())
		}
	}
	for _, name := range []string{
		c.Dir, filepath.Join(c.Dir, "tokenizer.json"), filepath.Join(c.Dir, "model.safetensors"), alone.write(t),
		files.withSetting(t, "model_type", "mistral").write(t), run, filepath.Join(open(t, run).Path, "tokenizer.json"),
	} {
		expect(name)
	}
	for _, served := range []folder{files, alone} {
		hubtest.Start(t, "owner/model", served).Intercept = func(_ http.ResponseWriter, r *http.Request, _ bool) bool {
			if strings.Contains(r.URL.Path, "safetensors") {
				t.Errorf("%s was asked for", r.URL.Path)
			}
			return false
		}
		for _, offline := range []string{"", "", "1"} {
			t.Setenv("HF_HUB_OFFLINE", offline)
			expect("owner/model")
		}
	}
	hubtest.Start(t, "owner/model", readFolder(t, "testdata/plain"))
	c.MakeForeign(t)
	for name, want := range map[string]string{
		"owner/model": "no tokenizer", "testdata/plain": "no tokenizer", "testdata/plain.bin": "no tokenizer", t.TempDir(): "no tokenizer.json",
		"absent.json": "no such file", "testdata/make.py": "not a JSON object", c.Dir: "SentencePiece",
	} {
		_, err := OpenBundle(t.Context(), builtin.Table(), name, Options{})
		expectError(t, err, name, want)
	}
}

func FuzzGenerationSettings(f *testing.F) {
	f.Add(contents(f, "testdata/chat", hftokenizer.GenerationFile))
	f.Add([]byte(`{"top_k":-1,"top_p":0,"min_p":0.1,"repetition_penalty":1.1,"temperature":null,"eos_token_id":[[1]],"a":NaN}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		b := Bundle{Files: hftokenizer.Files{hftokenizer.GenerationFile: text}}
		var r sampling.Request
		err := r.Choose(huggingface.Sampling{}, b.Files)
		expectReadable(t, err)
		if err == nil && !(r.RepetitionPenalty > 0 && r.Temperature >= 0 && r.TopK >= 0 && r.TopP > 0 && r.TopP <= 1 && r.MinP >= 0 && r.MinP <= 1) {
			t.Errorf("%s was accepted", text)
		}
		if keys := b.exportedKeys(5); slices.ContainsFunc(slices.Concat(keys.BOS, keys.EOS, keys.Pad), func(id int32) bool { return id < 0 || id >= 5 }) {
			t.Errorf("got %+v", keys)
		}
	})
}

func TestNamedTemplatesTravel(t *testing.T) {
	const template, notes = "additional_chat_templates/tool_use.jinja", "additional_chat_templates/notes.txt"
	c, out := recipetest.CopyCarried(t, "chat"), recipetest.CopyCarried(t, "added")
	for name, model := range map[string]recipetest.Carried{template: c, notes: out} {
		check(t, os.Mkdir(filepath.Join(model.Dir, path.Dir(name)), 0o777))
		model.Write(t, name, name)
	}
	run := throughRun(t, open(t, c.Dir))
	check(t, open(t, run).Convert(t.Context(), out.Dir, overwrite))
	for _, got := range [][2]string{{convert(t, run, "new", false), template}, {out.Dir, template}, {out.Dir, notes}} {
		if text := string(contents(t, got[0], got[1])); text != got[1] {
			t.Errorf("%s holds %q", got, text)
		}
	}
}
