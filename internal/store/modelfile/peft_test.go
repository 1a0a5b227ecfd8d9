package modelfile_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/arch/builtin"
	"github.com/gradus-ml/gradus/internal/store/modelfile"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/tensor"
)

func openAdapter(t *testing.T, name string) (*modelfile.File, error) {
	f, err := modelfile.Open(t.Context(), builtin.Table(), name, modelfile.Options{})
	if err == nil {
		t.Cleanup(f.Close)
	}
	return f, err
}

func TestAdaptersGivePEFTsLogitsThereAndBackAndMerged(t *testing.T) {
	for base, want := range fixture.Load(t, "testdata/adapted.safetensors") {
		original, again, merged := "testdata/"+base+"-adapter", filepath.Join(t.TempDir(), "again"), filepath.Join(t.TempDir(), "merged")
		f := mt.Must(openAdapter(t, original))
		mt.OK(t, f.Check(t.Context()))
		mt.OK(t, f.ConvertAdapter(t.Context(), again, modelfile.ExportOptions{}))
		mt.OK(t, f.Convert(t.Context(), merged, modelfile.ExportOptions{}))
		for _, name := range []string{original, original + "/adapter_model.safetensors", again, merged} {
			f, tape := mt.Must(openAdapter(t, name)), autograd.NewTape(autograd.TapeOptions{})
			model := mt.Must(f.Model(t.Context()))
			got := mt.Must(tape.Predict(t.Context(), func() *autograd.Var { return model.Forward(tape.Input(tensor.New([]int32{3, 1, 4, 1, 5}, 1, 5))) }))
			fixture.Close(t, name, got, want, 1e-5)
			if f.Recipe.HasAdapter() != (name != merged) {
				t.Errorf("%s is a %v", name, f.Recipe)
			}
		}
		mt.Close(t, base, fixture.Load(t, again+"/adapter_model.safetensors"), fixture.Load(t, original+"/adapter_model.safetensors"), 0)
		mt.WantError(t, f.Convert(t.Context(), "testdata/"+base, modelfile.ExportOptions{}), "never written over")
	}
}

func TestAdaptersThatWouldBeMisreadAreRefusedByName(t *testing.T) {
	for want, changes := range map[string]map[string]any{
		"use_dora":                {"use_dora": true},
		"rank_pattern":            {"rank_pattern": map[string]int{"c_fc": 4}},
		"alpha_pattern":           {"alpha_pattern": map[string]int{"c_fc": 4}},
		"modules_to_save":         {"modules_to_save": []string{"lm_head"}},
		`bias: "all"`:             {"bias": "all"},
		"pissa":                   {"init_lora_weights": "pissa"},
		"use_next_years_lora":     {"use_next_years_lora": 1},
		"IA3":                     {"peft_type": "IA3"},
		"no peft_type":            {"peft_type": nil},
		"SEQ_CLS":                 {"task_type": "SEQ_CLS"},
		"call for floats":         {"r": 3},
		"rank":                    {"r": 1 << 40},
		"alpha":                   {"lora_alpha": 0},
		"base_model_name_or_path": {"base_model_name_or_path": "testdata/gone"},
		"no adapter of a block":   {"base_model_name_or_path": "testdata/chat"},
		"an adapter itself":       {"base_model_name_or_path": "testdata/plain-adapter"},
	} {
		dir := t.TempDir()
		mt.OK(t, os.CopyFS(dir, os.DirFS("testdata/plain-adapter")))
		path, config := filepath.Join(dir, "adapter_config.json"), map[string]any{}
		mt.OK(t, json.Unmarshal(mt.Must(os.ReadFile(path)), &config))
		maps.Copy(config, changes)
		mt.OK(t, os.WriteFile(path, slices.Concat([]byte("\ufeff"), mt.Must(json.Marshal(config))), 0o666))
		_, err := openAdapter(t, dir)
		mt.WantError(t, err, dir, want)
	}
}
