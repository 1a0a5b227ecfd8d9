// Package llmc knows the layout of llm.c's checkpoints and debug states. It
// reads and checks their headers and says where each tensor is; the values are
// for the caller to stream.
package llmc

import (
	"fmt"
	"math"
)

// Limits on a header's sizes, far above real use: GPT-3 has 96 layers of width 12,288.
const (
	MaxLayers  = 1 << 10
	MaxWidth   = 1 << 16
	MaxVocab   = 1 << 24
	MaxContext = 1 << 24
)

// Shape is all that llm.c's format can say about a GPT-2.
type Shape struct {
	Context, Vocab, Layers, Heads, Width int

	// PaddedVocab is the number of rows that the token embedding has in a file.
	// Those past Vocab are zero.
	PaddedVocab int
}

// PadVocab returns the number of rows to which llm.c pads a vocabulary.
func PadVocab(vocab int) int { return (vocab + 127) / 128 * 128 }

// Check refuses sizes that are impossible or over the limits.
func (s Shape) Check() error {
	for _, size := range []struct {
		name               string
		value, least, most int
	}{
		{"context", s.Context, 1, MaxContext},
		{"vocabulary", s.Vocab, 1, MaxVocab},
		{"layer count", s.Layers, 1, MaxLayers},
		{"width", s.Width, 1, MaxWidth},
		{"head count", s.Heads, 1, s.Width},
		{"padded vocabulary", s.PaddedVocab, s.Vocab, MaxVocab},
	} {
		if size.value < size.least || size.value > size.most {
			return fmt.Errorf("the %s is %d, and must be from %d to %d", size.name, size.value, size.least, size.most)
		}
	}
	if s.Width%s.Heads != 0 {
		return fmt.Errorf("the width of %d does not divide into %d heads", s.Width, s.Heads)
	}
	if int64(max(s.PaddedVocab, s.Context, 4*s.Width))*int64(s.Width) > math.MaxInt/4 {
		return fmt.Errorf("a model of width %d and vocabulary %d is too large for this machine", s.Width, s.Vocab)
	}
	return nil
}

// Tensor is one layer's part of one of llm.c's 16 tensors.
type Tensor struct {
	Name      string // llm.c's, such as "ln2w"
	Layer     int    // -1 outside the blocks
	Parameter string // the model's name for it, such as "h.3.ln_2.weight"
	Shape     []int  // without padding; matrices are [out, in]
	Offset    int64  // how many values come before it
	Padding   int64  // how many zeros follow it
}

// Len is the number of values, without padding.
func (t Tensor) Len() int {
	n := 1
	for _, size := range t.Shape {
		n *= size
	}
	return n
}

// Tensors lists the weights, or their gradients, in file order.
func (s Shape) Tensors() []Tensor {
	var list []Tensor
	var offset int64
	add := func(name string, layer int, parameter string, padding int64, shape ...int) {
		t := Tensor{name, layer, parameter, shape, offset, padding}
		list = append(list, t)
		offset += int64(t.Len()) + padding
	}
	pair := func(name, module string, shape ...int) {
		for layer := range s.Layers {
			add(name+"w", layer, fmt.Sprintf("h.%d.%s.weight", layer, module), 0, shape...)
		}
		for layer := range s.Layers {
			add(name+"b", layer, fmt.Sprintf("h.%d.%s.bias", layer, module), 0, shape[0])
		}
	}
	c := s.Width
	add("wte", -1, "wte.weight", int64(s.PaddedVocab-s.Vocab)*int64(c), s.Vocab, c)
	add("wpe", -1, "wpe.weight", 0, s.Context, c)
	pair("ln1", "ln_1", c)
	pair("qkv", "attn.c_attn", 3*c, c)
	pair("attproj", "attn.c_proj", c, c)
	pair("ln2", "ln_2", c)
	pair("fc", "mlp.c_fc", 4*c, c)
	pair("fcproj", "mlp.c_proj", c, 4*c)
	add("lnfw", -1, "ln_f.weight", 0, c)
	add("lnfb", -1, "ln_f.bias", 0, c)
	return list
}

// Values is the number of values that Tensors take up in a file, padding included.
func (s Shape) Values() int64 {
	c := int64(s.Width)
	return c * (int64(s.PaddedVocab) + int64(s.Context) + int64(s.Layers)*(12*c+13) + 2)
}
