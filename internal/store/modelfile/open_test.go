package modelfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/arch/builtin"
	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/format/huggingface"
	"github.com/gradus-ml/gradus/internal/format/llmc"
	"github.com/gradus-ml/gradus/internal/format/numio"
	"github.com/gradus-ml/gradus/internal/format/peft"
	"github.com/gradus-ml/gradus/internal/text/tokens"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tokenizer"
)

const wte = "transformer.wte.weight"

func TestEveryFormatGivesTransformersLogits(t *testing.T) {
	for name, source := range map[string]string{
		"plain": "plain", "plain/model.safetensors": "plain", "plain.bin": "plain", "unpadded.bin": "plain",
		"bare-f16": "bare-f16", "sharded-bf16": "sharded-bf16", "bf16.bin": "sharded-bf16", "unusual": "unusual",
	} {
		path := filepath.Join("testdata", name)
		expectLogits(t, path, transformersLogits(t, source))
		if f := open(t, path); source != "unusual" && f.Parameters() != 1128 { // as the index of sharded-bf16 has it
			t.Errorf("%s has %d parameters", name, f.Parameters())
		}
	}
}

func TestVariationsThatTransformersAccepts(t *testing.T) {
	plain, unusual := readFolder(t, "testdata/plain"), readFolder(t, "testdata/unusual")
	for name, c := range map[string]struct {
		folder          folder
		source, warning string
	}{
		"masks": {plain.withTensors(t, func(m map[string]storedTensor) {
			m["transformer.h.0.attn.bias"] = storedTensor{"BOOL", []int{1}, []byte{1}}
			m["transformer.h.0.attn.masked_bias"] = storedTensor{"F32", nil, make([]byte, 4)}
		}), "plain", ""},
		"torch.compile": {plain.withTensors(t, func(m map[string]storedTensor) {
			for name, stored := range maps.Clone(m) {
				delete(m, name)
				m["_orig_mod."+strings.Replace(name, "h.1.", "h.1._orig_mod.", 1)] = stored
			}
		}), "plain", ""},
		"head twice":      {plain.withTensors(t, func(m map[string]storedTensor) { m["lm_head.weight"] = m[wte] }), "plain", ""},
		"head alone":      {plain.withTensors(t, func(m map[string]storedTensor) { m["lm_head.weight"] = m[wte]; delete(m, wte) }), "plain", ""},
		"another head":    {plain.withTensors(t, func(m map[string]storedTensor) { m["score.weight"] = m[wte] }), "plain", "score.weight"},
		"falsely tied":    {unusual.withSetting(t, "tie_word_embeddings", true), "unusual", "stay apart"},
		"synonym":         {plain.withSetting(t, "n_head", 1).withSetting(t, "num_attention_heads", 2), "plain", ""},
		"Python's NaN":    {plain.with(huggingface.ConfigFile, append([]byte(`{"best":NaN,"limit":[-Infinity],`), plain[huggingface.ConfigFile][1:]...)), "plain", ""},
		"byte-order mark": {plain.with(huggingface.ConfigFile, append([]byte("\ufeff"), plain[huggingface.ConfigFile]...)), "plain", ""},
	} {
		dir, warning := c.folder.write(t), ""
		f, err := Open(t.Context(), builtin.Table(), dir, Options{Warn: func(message string) { warning += message }})
		check(t, err)
		f.Close()
		if !strings.Contains(warning, c.warning) || c.warning == "" && warning != "" {
			t.Errorf("%s: warned %q", name, warning)
		}
		expectLogits(t, dir, transformersLogits(t, c.source))
	}
}

func TestBadFoldersAreRefusedByName(t *testing.T) {
	plain, sharded := readFolder(t, "testdata/plain"), readFolder(t, "testdata/sharded-bf16")
	weights := plain[huggingface.WeightsFile]
	for want, f := range map[string]folder{
		`model_type is "bert"`:             plain.withSetting(t, "model_type", "bert").withSetting(t, "n_inner", "many"),
		"no model_type":                    plain.with(huggingface.ConfigFile, []byte("{}")),
		`activation_function "relu"`:       plain.withSetting(t, "activation_function", "relu"),
		"add_cross_attention":              plain.withSetting(t, "add_cross_attention", true),
		"pruned_heads":                     plain.withSetting(t, "pruned_heads", map[string][]int{"0": {1}}),
		"quantization_config":              plain.withSetting(t, "quantization_config", map[string]int{"bits": 4}),
		"auto_map":                         plain.withSetting(t, "auto_map", map[string]string{"AutoModel": "a.B"}),
		"is_causal":                        plain.withSetting(t, "is_causal", false),
		"layer_norm_epsilon":               plain.withSetting(t, "layer_norm_epsilon", 0),
		": n_layer has a value":            plain.withSetting(t, "n_layer", "two"),
		"scale_attn_weights is null":       plain.withSetting(t, "scale_attn_weights", nil),
		"spell it n_head":                  plain.withSetting(t, "N_Head", 1),
		"not a finite number, in line 2":   plain.with(huggingface.ConfigFile, []byte("{\"model_type\": \"gpt2\",\n\"layer_norm_epsilon\": NaN}")),
		`starts with "// mine"`:            plain.with(huggingface.ConfigFile, []byte("// mine\n{}")),
		"layers is 2000000000":             plain.withSetting(t, "n_layer", 2_000_000_000),
		`lacks the tensor "h.2.`:           plain.withSetting(t, "n_layer", 3),
		`has the tensor "h.1.`:             plain.withSetting(t, "n_layer", 1),
		`lacks the tensor "lm_head.weight`: plain.withSetting(t, "tie_word_embeddings", false),
		"calls for [12 6]":                 plain.withSetting(t, "vocab_size", 12),
		"no config.json":                   plain.with(huggingface.ConfigFile, nil),
		"config.json: it is an HTML page":  plain.with(huggingface.ConfigFile, []byte("<html>")),
		"not valid JSON":                   plain.with(huggingface.ConfigFile, []byte(`{"a":`+strings.Repeat("[", 1<<16))),
		"larger than the limit":            plain.with(huggingface.ConfigFile, make([]byte, huggingface.MaxJSONSize+1)),
		"safetensors: it is a Git LFS":     plain.with(huggingface.WeightsFile, []byte("version https://git-lfs.github.com/spec/v1\n")),
		"safetensors: it is cut short":     plain.with(huggingface.WeightsFile, weights[:len(weights)/2]),
		"PyTorch pickle":                   plain.with(huggingface.WeightsFile, nil).with(huggingface.PickleFile, []byte("PK")),
		"neither a run nor":                {},
		"of type I32":                      plain.withTensors(t, func(m map[string]storedTensor) { m[wte] = storedTensor{"I32", m[wte].shape, m[wte].data} }),
		`"wte.weight" twice`:               plain.withTensors(t, func(m map[string]storedTensor) { m["wte.weight"] = m[wte] }),
		"00002.safetensors: ":              sharded.with("model-00002-of-00002.safetensors", nil),
		"not a plain file in its own":      sharded.with(huggingface.IndexFile, []byte(`{"weight_map":{"a":"../model.safetensors"}}`)),
		"names 0 files":                    sharded.with(huggingface.IndexFile, []byte(`{}`)),
	} {
		dir := f.write(t)
		_, err := Open(t.Context(), builtin.Table(), dir, Options{})
		expectError(t, err, dir, want)
	}
}

func TestWeightsWithoutAConfig(t *testing.T) {
	dir := readFolder(t, "testdata/plain").with(huggingface.ConfigFile, nil).write(t)
	_, err := Open(t.Context(), builtin.Table(), filepath.Join(dir, huggingface.WeightsFile), Options{})
	expectError(t, err, "number of heads", huggingface.ConfigFile)

	var saved bytes.Buffer
	check(t, nn.Save(&saved, load(t, "testdata/plain")))
	_, err = Open(t.Context(), builtin.Table(), readFolder(t, "testdata/plain").with(huggingface.WeightsFile, saved.Bytes()).write(t), Options{})
	expectError(t, err, "nn.Load")

	medium := builtin.GPT2(gpt2.Medium()).(arch.Guesser)
	params, err := hfParamsOf(medium)
	check(t, err)
	warning := ""
	r := &hfReader{File: &File{table: builtin.Table(), options: Options{Warn: func(message string) { warning = message }}}}
	for _, p := range params {
		r.list = append(r.list, huggingface.Tensor{Name: "transformer." + p.name, Shape: p.storedShape()})
	}
	if err := r.guessConfig(nil); err != nil || r.config != medium || !strings.Contains(warning, "OpenAI's 16 heads") {
		t.Errorf("guessed %+v, %v, and warned %q", r.config, err, warning)
	}
	// A model of the user's own design may have any number of heads.
	r.list = slices.DeleteFunc(r.list, func(t huggingface.Tensor) bool { return strings.Contains(t.Name, "h.23.") })
	expectError(t, r.guessConfig(nil), "number of heads")
}

func TestLoadRefusesAnotherModel(t *testing.T) {
	f := open(t, "testdata/plain.bin")
	for want, change := range map[string]func(*gpt2.Config){
		"wpe.weight has the shape": func(c *gpt2.Config) { c.Context++ },
		"has no h.2.":              func(c *gpt2.Config) { c.Layers++ },
		`no place for its "h.1.`:   func(c *gpt2.Config) { c.Layers-- },
	} {
		config := load(t, "testdata/plain.bin").(*gpt2.Model).Config()
		change(&config)
		model, err := gpt2.New(config)
		check(t, err)
		expectError(t, f.Load(t.Context(), model), "plain.bin", want)
	}
}

// byteModel is a folder whose vocabulary is too large to tell its tokenizer.
func byteModel(t *testing.T) folder {
	model, err := gpt2.New(gpt2.Config{Layers: 1, Heads: 1, Width: 2, Vocab: 300, Context: 4})
	check(t, err)
	check(t, nn.Init(model, 1))
	dir := t.TempDir()
	check(t, exportGPT2(t, dir, model, ExportOptions{Tokenizer: tokenizer.Bytes()}))
	return readFolder(t, dir)
}

func TestTokenizerComesFromTheFolder(t *testing.T) {
	files := byteModel(t)
	if tok, err := open(t, files.write(t)).Tokenizer(); err != nil || tok.Name() != "bytes" {
		t.Errorf("got %v, %v", tok, err)
	}
	_, err := open(t, files.with(hftokenizer.TokenizerFile, []byte(`{"model":{"type":"Unigram","vocab":[["a",0]]}}`)).write(t)).Tokenizer()
	if !errors.Is(err, tokens.ErrUnsupported) {
		t.Errorf("got %v", err)
	}
	_, err = open(t, "testdata/plain").Tokenizer()
	expectError(t, err, "vocabulary of 11")
}

func expectReadable(t *testing.T, err error) {
	t.Helper()
	if message := fmt.Sprint(err); len(message) > 1500 || strings.ContainsFunc(message, unicode.IsControl) || strings.Contains(" "+message, " json: ") {
		t.Errorf("the error is %q", message)
	}
}

func FuzzConfig(f *testing.F) {
	f.Add(contents(f, "testdata/unusual", huggingface.ConfigFile))
	f.Add(contents(f, "testdata/chat", huggingface.ConfigFile))
	for _, kind := range []string{"llama", "qwen2", "qwen3", "mistral"} {
		f.Add([]byte(`{"model_type":"` + kind + `","hidden_size":8,"intermediate_size":12,"num_hidden_layers":1,"num_attention_heads":2,` +
			`"num_key_value_heads":1,"head_dim":4,"vocab_size":9,"max_position_embeddings":64,"sliding_window":null,"rope_theta":1e4,` +
			`"rope_scaling":{"rope_type":"llama3","factor":8,"low_freq_factor":1,"high_freq_factor":4,"original_max_position_embeddings":16}}`))
	}
	f.Add([]byte(`{"model_type":"gpt2","hidden_size":8,"num_attention_heads":2,"n_inner":32,"layer_norm_epsilon":1e-9,"a":NaN}`))
	f.Add([]byte(`{"model_type":"gpt2","pruned_heads":{"0":[1]},"auto_map":{},"is_causal":null,"quantization_config":{}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		config, err := builtin.Table().FromConfigJSON(text)
		if err != nil {
			expectReadable(t, err)
			return
		}
		files, err := export{config: config}.smallFiles(config, numio.F32)
		check(t, err)
		if again, err := builtin.Table().FromConfigJSON(files[huggingface.ConfigFile]); err != nil || again != config {
			t.Errorf("%+v came back as %+v, %v", config, again, err)
		}
	})
}

// FuzzWeights checks that whatever opens also loads.
func FuzzAdapter(f *testing.F) {
	for _, dir := range []string{"testdata/chat-adapter", "testdata/plain-adapter"} {
		f.Add(contents(f, dir, huggingface.AdapterConfigFile), contents(f, dir, peft.WeightsFile))
	}
	f.Fuzz(func(t *testing.T, config, weights []byte) {
		parsed, err := peft.Parse(config)
		expectReadable(t, err)
		// Any other base would be sought on the disk or the hub.
		if err != nil || *parsed.Base != "testdata/chat" && *parsed.Base != "testdata/plain" {
			return
		}
		dir := folder{huggingface.AdapterConfigFile: config, peft.WeightsFile: weights}.write(t)
		file, err := Open(t.Context(), builtin.Table(), dir, Options{})
		expectReadable(t, err)
		if err == nil {
			defer file.Close()
			_, err := file.Model(t.Context())
			check(t, err)
		}
	})
}

func FuzzWeights(f *testing.F) {
	f.Add(contents(f, "testdata/bf16.bin")[:32], uint16(0))
	f.Add(contents(f, "testdata/unpadded.bin")[:32], uint16(0))
	for _, dir := range []string{"testdata/bare-f16", "testdata/plain", "testdata/chat"} {
		file := contents(f, dir, huggingface.WeightsFile)
		end := 8 + binary.LittleEndian.Uint64(file)
		f.Add(file[8:end], uint16(uint64(len(file))-end))
	}
	// Only the header is mutated. The lengths are made to fit it, or hardly any file would open.
	f.Fuzz(func(t *testing.T, header []byte, size uint16) {
		section := func(stored []byte, zeros int64) *io.SectionReader {
			stored = append(bytes.Clone(stored), make([]byte, zeros)...)
			return io.NewSectionReader(bytes.NewReader(stored), 0, int64(len(stored)))
		}
		var file *File
		var w [8]int32
		var err error
		if _, short := binary.Decode(header, binary.LittleEndian, &w); short == nil && header[0] != '{' {
			c := llmc.Checkpoint{Version: int(w[1]), Shape: llmc.Shape{
				Context: int(w[2]), Layers: int(w[4]), Width: int(w[6]), PaddedVocab: int(w[7]),
			}}
			if c.Version == llmc.VersionUnpadded {
				c.PaddedVocab = int(w[3])
			}
			file, err = OpenLLMC(builtin.Table(), "fuzz", section(header[:32], llmc.HeaderSize-32+c.Values()*c.Encoding().Size()&(1<<18-1)))
		} else {
			file = &File{table: builtin.Table()}
			r := &hfReader{File: file, dir: "testdata/bare-f16"}
			if bytes.Contains(header, []byte("embed_tokens")) {
				r.dir = "testdata/chat" // a Llama
			}
			err = r.list.AddShard("fuzz", section(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...), int64(size)))
			if err == nil {
				err = file.read(t.Context(), r)
			}
		}
		expectReadable(t, err)
		if err == nil {
			_, err := file.Model(t.Context())
			check(t, err)
		}
	})
}
