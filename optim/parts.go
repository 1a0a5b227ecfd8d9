package optim

import (
	"slices"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
)

// inMemory returns parameters without a keeper as whole parts, in the memory of the optimizer's back end.
func (o *Optimizer) inMemory(params []*param.Param, withState bool) []param.Part {
	parts := make([]param.Part, len(params))
	for i, p := range params {
		on := o.runtime.For(p.DType())
		parts[i] = param.Part{Param: p, Values: p.MemoryOn(on, param.Values), Gradient: p.MemoryOn(on, param.Gradient)}
		for state := 0; withState && state < p.States(); state++ {
			parts[i].State = append(parts[i].State, p.MemoryOn(on, param.State(state)))
		}
	}
	return parts
}

// byType calls visit for the parts of each element type, with the back end that holds them.
func (o *Optimizer) byType(parts []param.Part, visit func(backend.Backend, []param.Part)) {
	for _, dtype := range []array.DType{array.Float32, array.Float64} {
		other := func(p param.Part) bool { return p.Gradient.DType() != dtype }
		first := slices.IndexFunc(parts, func(p param.Part) bool { return !other(p) })
		if first < 0 {
			continue
		}
		same := parts
		if slices.ContainsFunc(parts, other) {
			same = slices.DeleteFunc(slices.Clone(parts), other)
		}
		visit(o.runtime.Holder(parts[first].Gradient), same)
	}
}

func mathFor(on backend.Backend, parts []param.Part) backend.Math {
	return on.Math(parts[0].Gradient.DType())
}

func updatesOf[S any](parts []param.Part, settings func(*param.Param) S) []backend.Update[S] {
	updates := make([]backend.Update[S], len(parts))
	for i, p := range parts {
		updates[i] = backend.Update[S]{Settings: settings(p.Param), Weights: p.Values, Gradient: p.Gradient, State: p.State}
	}
	return updates
}
