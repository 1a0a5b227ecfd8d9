package modelfile

import (
	"strings"
	"testing"
)

func TestConfigFromAWindowsEditor(t *testing.T) {
	const text = "{\r\n\"model_type\": \"gpt2\",\r\n\"n_layer\": 3}\r\n"
	wide := "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00"
	for _, file := range []string{"\ufeff" + text, wide} {
		if config, err := parseConfig([]byte(file)); err != nil || config.Layers != 3 {
			t.Errorf("%q: got %+v, %v", file, config, err)
		}
	}
}

func TestBadJSONIsRefusedWithItsLine(t *testing.T) {
	_, err := parseConfig([]byte("\n{\n\"n_layer\": NaN\n}"))
	if err == nil || !strings.Contains(err.Error(), "line 3") {
		t.Errorf("got %v", err)
	}
}
