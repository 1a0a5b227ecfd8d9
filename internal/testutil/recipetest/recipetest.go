// Package recipetest makes small saved models for the tests of commands.
package recipetest

import (
	"io"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/arch/builtin"
	"github.com/gradus-ml/gradus/internal/store/runstore"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

// Kinds returns a small recipe over bytes, with a context of 8, for each kind of model.
func Kinds() map[string]arch.Recipe {
	small := func(name string, heads int) arch.Recipe {
		r, _ := builtin.Table().Named(name) // The names are the table's.
		r.Config = r.Config.WithSizes(arch.Sizes{Layers: 2, Heads: heads, Width: 8, Vocab: 256, Context: 8, Dropout: 0.1})
		return r
	}
	dense := small("tiny", 2)
	return map[string]arch.Recipe{"dense": dense, "sparse": dense.WithDensity(0.5, 4), "gru": small("gru", 0)}
}

// Run saves a run of r's model, whose random weights are then multiplied by scale.
func Run(t testing.TB, r arch.Recipe, scale float32) (dir string, model arch.Model) {
	t.Helper()
	model, err := r.Build()
	check(t, err)
	check(t, nn.Init(model, 1))
	for _, p := range nn.Parameters(model) {
		if p.DType() != tensor.Float32 || len(p.Shape()) < 2 {
			continue
		}
		value, err := p.Value()
		check(t, err)
		weights := tensor.Values[float32](value)
		for i := range weights {
			weights[i] *= scale
		}
		check(t, p.Set(tensor.New(weights, p.Shape()...)))
	}
	w, err := runstore.Create(t.TempDir(), runstore.Options{})
	check(t, err)
	defer w.Close()
	weights := runstore.File{Name: runstore.ModelFile, Write: func(w io.Writer) error { return nn.Save(w, model) }}
	_, err = w.Save(runstore.Contents{Model: r, Files: []runstore.File{weights}})
	check(t, err)
	return w.Dir(), model
}

// NextLogits returns the logits of the token after ids, from a whole pass with no cache.
func NextLogits(t testing.TB, model arch.Model, ids []int32) []float32 {
	t.Helper()
	tape := autograd.NewTape(autograd.TapeOptions{})
	logits, err := tape.Predict(t.Context(), func() *autograd.Var { return model.Forward(tape.Input(tensor.New(ids, 1, len(ids)))) })
	check(t, err)
	all := tensor.Values[float32](logits)
	return all[len(all)-len(all)/len(ids):]
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
