// Package moduletest lets tests move a module's weights and gradients to and from fixtures.
package moduletest

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

// Must returns value, or panics if err is set.
func Must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

// OK ends the test if err is set.
func OK(t fixture.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// WantError fails the test unless err is one line that holds all the parts.
func WantError(t fixture.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Errorf("no error, want one with %q", parts)
		return
	}
	text := err.Error()
	if strings.Contains(text, "\n") || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) }) {
		t.Errorf("the error is %q, want one line with %q", text, parts)
	}
}

// Under returns the tensors whose names start with prefix, without it.
func Under(file fixture.File, prefix string) fixture.File {
	part := fixture.File{}
	for _, name := range file.Names(prefix) {
		part[strings.TrimPrefix(name, prefix)] = file[name]
	}
	return part
}

// Set gives each of a module's parameters the tensor of its name.
func Set(t fixture.T, module any, weights fixture.File) {
	t.Helper()
	for _, p := range nn.Parameters(module) {
		OK(t, p.Set(weights.Get(t, p.Name)))
	}
}

// Weights returns a copy of a module's values.
func Weights(module any) fixture.File {
	weights := fixture.File{}
	for _, p := range nn.Parameters(module) {
		weights[p.Name] = Must(p.Value())
	}
	return weights
}

// Gradients returns a copy of the gradients of the parameters that have one.
func Gradients(module any) fixture.File {
	gradients := fixture.File{}
	for _, p := range nn.Parameters(module) {
		if gradient, err := p.Grad(); !errors.Is(err, autograd.ErrNoGradient) {
			gradients[p.Name] = Must(gradient, err)
		}
	}
	return gradients
}

// Close fails the test unless got and want have the same names, at least one, with close tensors.
func Close(t fixture.T, what string, got, want fixture.File, tolerance float64) {
	t.Helper()
	names, wantNames := slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want))
	if len(names) == 0 || !slices.Equal(names, wantNames) {
		t.Fatalf("%s: the names are %v, want %v", what, names, wantNames)
	}
	for _, name := range names {
		fixture.Close(t, what+" "+name, got[name], want[name], tolerance)
	}
}

// Row returns position i along the first axis, without that axis. The tensor has at least two.
func Row(all *tensor.Tensor, i int) *tensor.Tensor {
	return all.Slice(0, i, i+1).Reshape(all.Shape()[1:]...)
}
