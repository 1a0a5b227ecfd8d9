// Package configfile gives a command's flags from a YAML or JSON file.
package configfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/sys/disk"
	"github.com/gradus-ml/gradus/internal/text/textio"
)

const maxSize = 1 << 20

// commaFlags take a list as one value, with commas.
var commaFlags = []string{"lora-targets"}

// Declare adds -config. The command line wins over the file: for the same flag, and for its rival in one of the pairs.
func Declare(f *cli.Flags, rivals [][2]string) {
	var path string
	f.StringVar(&path, "config", "", "read flags, by name, from a YAML or JSON `FILE`; the command line wins")
	f.AfterParsing(func() error {
		if !f.Given("config") {
			return nil
		}
		entries, err := read(path)
		if err != nil {
			return fmt.Errorf("-config %s: %w", path, err)
		}
		settled := f.GivenNames()
		for _, pair := range rivals {
			if f.Given(pair[0]) || f.Given(pair[1]) {
				settled = append(settled, pair[:]...)
			}
		}
		seen := map[string]bool{}
		for entry := range slices.Chunk(entries, 2) {
			if err := apply(f, entry[0].Value, entry[1], settled, seen); err != nil {
				return cli.Usagef("%s:%d: %w", path, entry[0].Line, err)
			}
		}
		return nil
	})
}

// read returns the file's keys and values in turn, as nodes: those keep a value's text, where YAML would take 010 for 8.
func read(path string) ([]*yaml.Node, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, disk.Cause(err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if err != nil {
		return nil, disk.Cause(err)
	}
	if len(text) > maxSize {
		return nil, fmt.Errorf("it is over the limit of %s, so it is no list of flags", cli.FormatSize(maxSize))
	}
	text, err = textio.Decode(text)
	if err != nil {
		return nil, fmt.Errorf("%w: save it as UTF-8", err)
	}
	if json.Valid(text) {
		text = jsonString.ReplaceAllFunc(text, requote)
	}
	var document yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	switch err := decoder.Decode(&document); {
	case errors.Is(err, io.EOF):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("it is not YAML or JSON: %.200s", strings.TrimPrefix(err.Error(), "yaml: "))
	case document.Content[0].Kind != yaml.MappingNode || !errors.Is(decoder.Decode(new(yaml.Node)), io.EOF):
		return nil, errors.New(`it must be one list of names and values, such as "lr: 0.001"`)
	}
	return document.Content[0].Content, nil
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// requote spells a JSON string without the escapes that the YAML reader lacks: \/ and surrogate pairs.
func requote(quoted []byte) []byte {
	var text string
	_ = json.Unmarshal(quoted, &text) // The whole file is valid.
	return strconv.AppendQuote(nil, text)
}

func apply(f *cli.Flags, key string, value *yaml.Node, settled []string, seen map[string]bool) error {
	name, repeats, err := f.Find(strings.ReplaceAll(strings.ToLower(strings.TrimLeft(key, "-")), "_", "-"))
	values, commas := []*yaml.Node{value}, slices.Contains(commaFlags, name)
	switch {
	case err != nil:
		return err
	case name == "config":
		return errors.New("one file can't name another")
	case seen[name]:
		return fmt.Errorf("%s is there twice", name)
	case value.Kind == yaml.SequenceNode && len(value.Content) > 0 && (repeats || commas):
		values = value.Content
	}
	seen[name] = true
	var texts []string
	for _, v := range values {
		v = cmp.Or(v.Alias, v)
		if v.Kind != yaml.ScalarNode || v.Tag == "!!null" {
			return fmt.Errorf("%s needs one value: give it, or remove the line", name)
		}
		texts = append(texts, v.Value)
	}
	if slices.Contains(settled, name) {
		return nil
	}
	if commas {
		texts = []string{strings.Join(texts, ",")}
	}
	for _, text := range texts {
		err := f.Set(name, text)
		if on := false; err != nil && value.Decode(&on) == nil && f.Set(name, strconv.FormatBool(on)) == nil { // YAML's yes, no, on and off
			continue
		}
		if err != nil {
			return fmt.Errorf("%.80q is no value for %s: %w", text, name, err)
		}
	}
	return nil
}
