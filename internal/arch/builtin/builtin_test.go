package builtin

import (
	"bytes"
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

const (
	denseJSON  = `{"kind":"gpt2","layers":2,"heads":2,"width":8,"vocab":256,"context":6,"tokenizer":"bytes"}`
	sparseJSON = `{"kind":"gpt2","layers":2,"heads":2,"width":8,"vocab":256,"context":6,"density":0.25,"block":4}`
	gruJSON    = `{"kind":"gru","layers":2,"heads":0,"width":8,"vocab":256,"context":6,"dropout":0.1,"tokenizer":"bytes"}`
)

func TestStandardSizes(t *testing.T) {
	want := map[string]int64{
		"tiny": 256*128 + 64*128 + 4*(12*128*128+13*128) + 2*128,
		"gpt2": 124439808, "gpt2-medium": 354823168, "gpt2-large": 774030080, "gpt2-xl": 1557611200, // as published
		"llama": 2*256*128 + 4*(3*128*128+3*128*384+2*128+2*32) + 128,
		"gru":   256*256 + 2*(6*256*256+6*256) + 256*256,
	}
	for _, name := range Table().Names() {
		r := must(Table().Named(name))
		if got := nn.Count(must(r.Build())); got != want[name] || (r.Tokenizer == "gpt2") != strings.HasPrefix(name, "gpt2") {
			t.Errorf("%s: %d parameters, want %d; tokenizer %q", name, got, want[name], r.Tokenizer)
		}
	}
	if _, err := Table().Named("huge"); err == nil || !strings.Contains(err.Error(), "gpt2-xl") {
		t.Errorf("got %v", err)
	}
}

func TestTokenizerIsGuessedFromTheVocabulary(t *testing.T) {
	for vocab, want := range map[int]string{65: "", 256: "bytes", 50256: "", 50257: "gpt2", 50304: "gpt2", 52000: ""} {
		if got := arch.NewRecipe(GPT2(gpt2.Config{Vocab: vocab})).Tokenizer; got != want {
			t.Errorf("%d: got %q, want %q", vocab, got, want)
		}
	}
}

func TestBadDescriptionsAreRefused(t *testing.T) {
	for _, c := range []struct{ text, old, new, want string }{
		{denseJSON, `}`, ``, "not JSON"},
		{denseJSON, `}`, `}{}`, "not JSON"},
		{denseJSON, `{`, `{` + strings.Repeat(" ", 64<<10), "limit"},
		{denseJSON, `"context"`, `"rotary":true,"context"`, `"rotary"`},
		{denseJSON, `"gpt2"`, `"mamba"`, `"mamba"`},
		{denseJSON, `"bytes"`, `"words"`, `"words"`},
		{denseJSON, `"layers":2`, `"layers":1000000000`, "layers"},
		{denseJSON, `"heads":2`, `"heads":3`, "divide"},
		{sparseJSON, `0.25`, `0`, "density"},
		{sparseJSON, `0.25`, `1.5`, "density"},
		{sparseJSON, `"block":4`, `"block":3`, "blocks of 3"},
		{sparseJSON, `"block":4`, `"block":0`, "blocks of 0"},
		{gruJSON, `"heads":0`, `"heads":2`, "no heads"},
		{gruJSON, `"heads":0`, `"density":0.5`, "no MLP"},
		{gruJSON, `"context":6`, `"context":0`, "context"},
		{gruJSON, `"width":8`, `"width":-8`, "width"},
	} {
		if _, err := Table().Parse([]byte(strings.Replace(c.text, c.old, c.new, 1))); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %.30s: got %v, want %s", c.new, err, c.want)
		}
	}
}

// Saves, ckpt info -json and users' own files all have these names, so none may change.
func TestEveryFieldOfConfigIsStoredUnderItsName(t *testing.T) {
	const text = `{"kind":"gpt2","layers":1,"heads":2,"width":8,"vocab":9,"context":6,"mlp_width":12,"epsilon":0.001,"exact_gelu":true,` +
		`"unscaled_attention":true,"scale_by_layer":true,"untied_head":true,"dropout":0.25,"density":0.5,"block":4,"tokenizer":"bytes"}`
	want := arch.Recipe{Density: 0.5, Block: 4, Tokenizer: "bytes", Config: GPT2(gpt2.Config{
		Layers: 1, Heads: 2, Width: 8, Vocab: 9, Context: 6, MLPWidth: 12, Epsilon: 0.001,
		ExactGELU: true, UnscaledAttention: true, ScaleByLayer: true, UntiedHead: true, Dropout: 0.25,
	})}
	if got := must(Table().Parse([]byte(text))); got != want || string(must(json.Marshal(want))) != text {
		t.Errorf("read %#v, and wrote %s", got, must(json.Marshal(want)))
	}
	for _, field := range reflect.VisibleFields(reflect.TypeOf(want.Config)) {
		if reflect.ValueOf(want.Config).FieldByIndex(field.Index).IsZero() {
			t.Errorf("%s is new: give it a JSON name with omitempty, and add it above", field.Name)
		}
	}
}

var ids = []int32{5, 200, 5, 17, 99}

func lastLogits(t *testing.T, model arch.Model) []float32 {
	tape := autograd.NewTape(autograd.TapeOptions{})
	all := tensor.Values[float32](must(tape.Predict(t.Context(), func() *autograd.Var {
		return model.Forward(tape.Input(tensor.New(ids, 1, len(ids))))
	})))
	return all[len(all)-256:]
}

func near(a, b []float32) bool {
	return slices.EqualFunc(a, b, func(x, y float32) bool { return math.Abs(float64(x-y)) < 1e-5 })
}

func initialized(r arch.Recipe) arch.Model {
	model := must(r.Build())
	return must(model, nn.Init(model, 1))
}

// reloaded passes the model through its recipe's JSON and a weights file, as a save does.
func reloaded(r arch.Recipe, model arch.Model) arch.Model {
	var file bytes.Buffer
	fresh := must(must(Table().Parse(must(json.Marshal(r)))).Build())
	must(0, nn.Save(&file, model))
	return must(fresh, nn.Load(&file, fresh))
}

func TestEveryKindReloadsAndDecodes(t *testing.T) {
	for _, text := range []string{denseJSON, sparseJSON, gruJSON} {
		r := must(Table().Parse([]byte(text)))
		if got := string(must(json.Marshal(r))); got != text {
			t.Errorf("got %s, want %s", got, text)
		}
		model := initialized(r)
		decoder := r.Config.NewDecoder(reloaded(r, model), nil)
		must(decoder.Next(t.Context(), ids[:4]))
		if !near(must(decoder.Next(t.Context(), ids[4:])), lastLogits(t, model)) {
			t.Errorf("%v: the reloaded model's decoder gives other logits", r)
		}
	}
}

func TestDenseToSparseAndBack(t *testing.T) {
	dense := must(Table().Parse([]byte(denseJSON)))
	model := initialized(dense)
	up := func() []float32 {
		return tensor.Values[float32](must(model.(*gpt2.Model).Blocks[1].Up.(*nn.Linear).Weight.Value()))
	}
	before, count := up(), nn.Count(model)

	pruned := must(dense.SetDensity(model, 0.25, 1))
	if got, want := nn.Count(model), count-2*2*(8*32)*3/4; got != want {
		t.Errorf("%d parameters, want %d", got, want)
	}
	logits := lastLogits(t, reloaded(pruned, model))
	if back := must(pruned.SetDensity(model, 1, 1)); back != dense || !near(lastLogits(t, reloaded(back, model)), logits) {
		t.Errorf("as %v the model gives other logits", back)
	}
	for i, got := range up() {
		heavier := 0
		for _, other := range before {
			if other*other > before[i]*before[i] {
				heavier++
			}
		}
		if kept := heavier < len(before)/4; kept && got != before[i] || !kept && got != 0 {
			t.Fatalf("weight %d, with %d heavier ones, went from %v to %v", i, heavier, before[i], got)
		}
	}
	if r, err := dense.SetDensity(model, 0.5, 3); err == nil || r != dense {
		t.Errorf("got %v, %v", r, err)
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range []string{denseJSON, sparseJSON, gruJSON} {
		f.Add([]byte(text))
	}
	llama, _ := Table().Named("llama")
	f.Add(must(json.Marshal(llama)))
	llama.LoRA = arch.LoRA{Rank: 2, Alpha: 3, Targets: "q_proj,down_proj", Base: arch.Base{Name: "a", Path: "/a", Checksum: "00000000"}}
	f.Add(must(json.Marshal(llama)))
	f.Fuzz(func(t *testing.T, text []byte) {
		r, err := Table().Parse(text)
		if err != nil {
			return
		}
		if again, err := Table().Parse(must(json.Marshal(r))); err != nil || again != r {
			t.Errorf("%+v came back as %+v, %v", r, again, err)
		}
		if model, err := r.Build(); err == nil && nn.Count(model) <= 0 {
			t.Errorf("%+v has %d parameters", r, nn.Count(model))
		}
	})
}
