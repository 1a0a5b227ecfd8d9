// Package configfile gives a command's flags from a YAML or JSON file.
package configfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/sys/disk"
)

const maxSize = 1 << 20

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

func apply(f *cli.Flags, key string, value *yaml.Node, settled []string, seen map[string]bool) error {
	name, repeats, err := f.Find(strings.ReplaceAll(strings.ToLower(strings.TrimLeft(key, "-")), "_", "-"))
	values := []*yaml.Node{value}
	switch {
	case err != nil:
		return err
	case name == "config":
		return errors.New("one file can't name another")
	case seen[name]:
		return fmt.Errorf("%s is there twice", name)
	case value.Kind == yaml.SequenceNode && repeats:
		values = value.Content
	}
	seen[name] = true
	for _, v := range values {
		if v.Alias != nil {
			v = v.Alias
		}
		if v.Kind != yaml.ScalarNode || v.Tag == "!!null" {
			return fmt.Errorf("%s needs one value: give it, or remove the line", name)
		}
		if slices.Contains(settled, name) {
			continue
		}
		if err := f.Set(name, v.Value); err != nil {
			return fmt.Errorf("%.80q is no value for %s: %w", v.Value, name, err)
		}
	}
	return nil
}
