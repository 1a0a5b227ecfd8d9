package gru

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/format/safetensors"
	"github.com/gradus-ml/gradus/tensor"
)

// PyTorchOptions gives [LoadPyTorch] what a file of weights doesn't record.
type PyTorchOptions struct {
	// Prefix starts the names of the GRU's tensors, such as "encoder.rnn.". All others are skipped.
	Prefix     string
	BatchFirst bool
	Dropout    float64
}

// LoadPyTorch reads the state_dict of a torch.nn.GRU, saved as safetensors in any float type. It finds
// the sizes, the layers and the directions from the file. Memory grows only as values arrive, whatever the
// header claims. A GRU made with bias=False gets biases of 0: freeze them to keep them so.
func LoadPyTorch(r io.Reader, options PyTorchOptions) (*Stack, error) {
	header, err := safetensors.ReadHeader(r, -1)
	if err != nil {
		return nil, err
	}
	shapes := map[string][]int{}
	for _, entry := range header.Entries {
		if name, ours := strings.CutPrefix(entry.Name, options.Prefix); ours {
			shapes[name] = entry.Shape
		}
	}
	if _, there := shapes[firstMatrix]; !there {
		return nil, noGRUError(header, options.Prefix)
	}
	s, err := stackFor(shapes, options)
	if err != nil {
		return nil, err
	}
	tensors, err := readTensors(r, header, options.Prefix, len(shapes))
	if err != nil {
		return nil, err
	}
	err = s.eachPyTorchLayer(func(layer *Layer, suffix string) error { return layer.Import(PyTorch, take(tensors, suffix)) })
	if err != nil {
		return nil, err
	}
	return s, nil
}

const firstMatrix = "weight_ih_l0"

func noGRUError(header *safetensors.Header, prefix string) error {
	for _, entry := range header.Entries {
		if found, ok := strings.CutSuffix(entry.Name, firstMatrix); ok {
			return fmt.Errorf("the file has no %s: try the Prefix %.80q", prefix+firstMatrix, found)
		}
	}
	return fmt.Errorf("the file has no %s: save the state_dict of a torch.nn.GRU", prefix+firstMatrix)
}

// stackFor returns the stack whose tensors have exactly these names and shapes.
func stackFor(shapes map[string][]int, options PyTorchOptions) (*Stack, error) {
	first := shapes[firstMatrix]
	if len(first) != 2 || first[0]%3 != 0 {
		return nil, fmt.Errorf("%s has the shape %v, and a GRU's is [3×width inputs]", firstMatrix, first)
	}
	layers := 1
	for shapes["weight_ih"+pyTorchSuffix(layers, 0)] != nil {
		layers++
	}
	s, err := NewStack(first[1], first[0]/3, StackOptions{
		Cell: Options{ResetAfter: true}, Layers: layers, Bidirectional: shapes["weight_ih"+pyTorchSuffix(0, 1)] != nil,
		BatchFirst: options.BatchFirst, Dropout: options.Dropout,
	})
	if err != nil {
		return nil, err
	}
	left := maps.Clone(shapes)
	err = s.eachPyTorchLayer(func(layer *Layer, suffix string) error {
		l, err := layer.layout(PyTorch)
		return cmp.Or(err, l.check(take(left, suffix)))
	})
	if err == nil && len(left) > 0 {
		err = fmt.Errorf("%.80q is no tensor of this GRU", slices.Min(slices.Collect(maps.Keys(left))))
	}
	return s, err
}

func pyTorchSuffix(level, direction int) string {
	return fmt.Sprintf("_l%d%s", level, [...]string{"", "_reverse"}[direction])
}

func (s *Stack) eachPyTorchLayer(fn func(layer *Layer, suffix string) error) error {
	for level := range s.Layers {
		for direction, layer := range s.directions(level) {
			suffix := pyTorchSuffix(level, direction)
			if err := fn(layer, suffix); err != nil {
				return fmt.Errorf("layer %s: %w", suffix[1:], err)
			}
		}
	}
	return nil
}

// take moves one layer's entries out of all, and drops the suffix from their names.
func take[V any](all map[string]V, suffix string) map[string]V {
	own := map[string]V{}
	for _, name := range []string{"weight_ih", "weight_hh", "bias_ih", "bias_hh"} {
		if v, there := all[name+suffix]; there {
			own[name] = v
			delete(all, name+suffix)
		}
	}
	return own
}

// readTensors reads the count tensors that have the prefix.
func readTensors(r io.Reader, header *safetensors.Header, prefix string, count int) (map[string]*tensor.Tensor, error) {
	tensors := map[string]*tensor.Tensor{}
	for _, entry := range header.Entries {
		var err error
		if name, ours := strings.CutPrefix(entry.Name, prefix); ours {
			tensors[name], err = readTensor(r, entry)
		} else if len(tensors) < count {
			_, err = io.CopyN(io.Discard, r, entry.End-entry.Begin)
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, fmt.Errorf("the file ends inside %.80q, so it is incomplete: copy it again", entry.Name)
		}
		if err != nil {
			return nil, fmt.Errorf("%.80q: %w", entry.Name, err)
		}
	}
	return tensors, nil
}

func readTensor(r io.Reader, entry safetensors.Entry) (*tensor.Tensor, error) {
	const piece = 1 << 16
	if !slices.Contains([]string{"F16", "BF16", "F32", "F64"}, entry.DType) {
		return nil, fmt.Errorf("the type is %.20s, and must be F16, BF16, F32 or F64", entry.DType)
	}
	var values []float32
	for left := entry.Len(); left > 0; left -= piece {
		done := len(values)
		values = append(values, make([]float32, min(left, piece))...)
		if err := safetensors.ReadValues(r, entry.DType, values[done:]); err != nil {
			return nil, err
		}
	}
	return tensor.New(values, entry.Shape...), nil
}

// SavePyTorch writes float32 safetensors that a torch.nn.GRU of the same sizes loads with load_state_dict.
func (s *Stack) SavePyTorch(w io.Writer) error {
	if err := s.checkLayers(); err != nil {
		return err
	}
	var entries []safetensors.Entry
	var tensors []*tensor.Tensor
	err := s.eachPyTorchLayer(func(layer *Layer, suffix string) error {
		if layer.Reverse != strings.HasSuffix(suffix, "_reverse") {
			return errors.New("PyTorch's GRU reads in reverse only as a layer's second direction")
		}
		own, err := layer.Export(PyTorch)
		for _, name := range slices.Sorted(maps.Keys(own)) {
			entries = append(entries, safetensors.Entry{Name: name + suffix, DType: "F32", Shape: own[name].Shape()})
			tensors = append(tensors, own[name])
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := safetensors.WriteHeader(w, entries, map[string]string{"format": "pt"}); err != nil {
		return err
	}
	for _, t := range tensors {
		if err := safetensors.WriteValues(w, "F32", tensor.Values[float32](t)); err != nil {
			return err
		}
	}
	return nil
}
