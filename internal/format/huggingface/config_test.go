package huggingface

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"unicode"
)

type layersKey struct {
	Layers int `json:"n_layer"`
}

func TestConfigFromAWindowsEditor(t *testing.T) {
	const text = "{\r\n\"model_type\": \"gpt2\",\r\n\"n_layer\": 3}\r\n"
	wide := "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00"
	for _, file := range []string{"\ufeff" + text, wide} {
		var config layersKey
		if err := DecodeConfig([]byte(file), &config); err != nil || config.Layers != 3 {
			t.Errorf("%q: got %+v, %v", file, config, err)
		}
	}
}

func TestBadJSONIsRefusedWithItsLine(t *testing.T) {
	err := DecodeConfig([]byte("\n{\n\"n_layer\": NaN\n}"), new(layersKey))
	if err == nil || !strings.Contains(err.Error(), "line 3") {
		t.Errorf("got %v", err)
	}
}

func FuzzIndex(f *testing.F) {
	f.Add([]byte(`{"weight_map":{"a":"b.safetensors","c":"../d"}}`))
	f.Add([]byte(`{"metadata":{"total_size":NaN},"weight_map":{"a":"model-1.safetensors","c":"d"}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		shards, err := parseIndex(text)
		if (err == nil) == (len(shards) == 0) || strings.ContainsFunc(fmt.Sprint(err), unicode.IsControl) {
			t.Errorf("got %q, %v", shards, err)
		}
		for _, shard := range shards {
			if filepath.Dir(filepath.Join("folder", shard)) != "folder" {
				t.Errorf("%q leaves the folder", shard)
			}
		}
	})
}
