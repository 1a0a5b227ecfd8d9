package arch

import (
	"errors"
	"fmt"
	"strings"

	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/nn"
)

// LoRA describes a model's adapter. The zero value is none.
type LoRA struct {
	Rank    int     `json:"rank"`
	Alpha   float64 `json:"alpha"`
	Targets string  `json:"targets,omitempty"` // those of nn.LoRAOptions, with commas between them
	Base    Base    `json:"base"`
}

// Base names the weights under an adapter, which a save has no copy of.
type Base struct {
	Name     string `json:"name"`               // on the hub, or a path as it was given
	Revision string `json:"revision,omitempty"` // the commit, on the hub
	Path     string `json:"path,omitempty"`     // absolute, on disk
	Checksum string `json:"crc32c"`             // of the weights
	BFloat16 bool   `json:"bfloat16,omitempty"` // its matrices stay so in memory
}

// HasAdapter reports whether only an adapter is trained and stored.
func (r Recipe) HasAdapter() bool { return r.LoRA != LoRA{} }

// TargetList returns the targets one by one.
func (l LoRA) TargetList() []string {
	return strings.FieldsFunc(l.Targets, func(r rune) bool { return r == ',' || r == ' ' })
}

func (l LoRA) String() string {
	text := fmt.Sprintf("LoRA of rank %d and alpha %.4g", l.Rank, l.Alpha)
	if l.Targets != "" {
		text += fmt.Sprintf(" on %.100s", l.Targets)
	}
	return text
}

func (r Recipe) validateLoRA() error {
	switch {
	case r.Sparse():
		return errors.New("a sparse model can't take an adapter")
	case !(r.LoRA.Alpha > 0):
		return fmt.Errorf("the adapter's alpha is %v, and must be above 0", r.LoRA.Alpha)
	}
	if _, ok := r.Config.(HuggingFace); !ok {
		return fmt.Errorf("a %s has no layers that take an adapter", r.Config.Title())
	}
	return nil
}

func (l LoRA) addTo(model Model) error {
	if l.Base.BFloat16 {
		for _, p := range nn.Parameters(model) {
			(*param.Param)(p.Param).ExpectBFloat16()
		}
	}
	return nn.AddLoRA(model, nn.LoRAOptions{Rank: l.Rank, Alpha: l.Alpha, Targets: l.TargetList()})
}

// SplitAdapter returns a model's parameters as two modules: those of its adapter, and the rest.
func SplitAdapter(model any) (adapter, base map[string]*nn.Param) {
	adapter, base = map[string]*nn.Param{}, map[string]*nn.Param{}
	for _, p := range nn.Parameters(model) {
		if strings.Contains(p.Name, ".lora_") {
			adapter[p.Name] = p.Param
		} else {
			base[p.Name] = p.Param
		}
	}
	return adapter, base
}

// Stored returns the part of a model from Build that its saves hold.
func (r Recipe) Stored(model Model) any {
	if !r.HasAdapter() {
		return model
	}
	adapter, _ := SplitAdapter(model)
	return adapter
}
