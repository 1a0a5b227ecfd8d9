// Package peft reads and writes the config of a LoRA adapter in PEFT's format.
package peft

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/gradus-ml/gradus/internal/format/huggingface"
)

const (
	// WeightsFile lies beside huggingface.AdapterConfigFile.
	WeightsFile = "adapter_model.safetensors"
	// Prefix comes before transformers' name for each tensor. Without it PEFT applies nothing, and only warns.
	Prefix = "base_model.model."
)

// Config is an adapter_config.json.
type Config struct {
	Type       string   `json:"peft_type"`
	Base       *string  `json:"base_model_name_or_path"`
	Revision   *string  `json:"revision"`
	Rank       int      `json:"r"`
	Alpha      float64  `json:"lora_alpha"`
	Stabilized bool     `json:"use_rslora"`
	Transposed bool     `json:"fan_in_fan_out"`
	Task       *string  `json:"task_type"`
	Targets    []string `json:"target_modules"` // not read: the tensors say which layers have adapters
}

// harmless are the keys that change nothing in a trained adapter's output, or that Parse looks at.
var harmless = []string{
	"peft_type", "base_model_name_or_path", "revision", "r", "lora_alpha", "use_rslora", "fan_in_fan_out", "task_type",
	"target_modules", "exclude_modules", "layers_to_transform", "layers_pattern", "lora_dropout", "inference_mode", "peft_version",
	"auto_mapping", "megatron_core", "qalora_group_size", "runtime_config", "eva_config", "ensure_weight_tying",
}

// Parse honours each key that changes the logits, or refuses it by name. PEFT keeps adding such keys,
// so one that is not known must be switched off. The Alpha that it returns is to be divided by Rank.
func Parse(text []byte) (Config, error) {
	var values map[string]any
	if err := huggingface.ParseJSON(text, &values); err != nil {
		return Config{}, err
	}
	if kind, _ := values["peft_type"].(string); kind == "" {
		return Config{}, errors.New(`it has no peft_type; for a LoRA adapter, set that to "LORA"`)
	} else if kind != "LORA" {
		return Config{}, fmt.Errorf(`its peft_type is %.40q, and only "LORA" is supported`, kind)
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		value, _ := json.Marshal(values[key]) // It was read as JSON.
		allowed := []string{"null", "false", "[]", "{}", `"none"`}
		if key == "init_lora_weights" { // The other ways change the base too.
			allowed = []string{"true", "false", `"gaussian"`, `"eva"`, `"orthogonal"`}
		}
		if !slices.Contains(harmless, key) && !slices.Contains(allowed, string(value)) {
			return Config{}, fmt.Errorf("%.40s: %.60s is not supported; merge the adapter with PEFT's merge_and_unload", key, value)
		}
	}
	file := struct {
		Config
		Targets json.RawMessage `json:"target_modules"` // may be a pattern
	}{Config: Config{Rank: 8, Alpha: 8}}
	if err := huggingface.ParseJSON(text, &file); err != nil {
		return Config{}, err
	}
	c := file.Config
	switch {
	case c.Base == nil || *c.Base == "":
		return c, errors.New("it has no base_model_name_or_path; set that to the model's name or folder")
	case c.Task != nil && *c.Task != "CAUSAL_LM":
		return c, fmt.Errorf("its task_type is %.40q, and only CAUSAL_LM is supported", *c.Task)
	case c.Stabilized:
		c.Alpha, c.Stabilized = c.Alpha*math.Sqrt(float64(c.Rank)), false
	}
	return c, nil
}
