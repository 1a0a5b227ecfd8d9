package modelfile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/store/weightio"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/sparse"
)

// sourcesOf returns a model's weights as those of the dense GPT-2 of its config.
func sourcesOf(model *gpt2.Model) (map[string]weightio.Source, error) {
	tree, err := param.Walk(model)
	if err != nil {
		return nil, err
	}
	sources := map[string]weightio.Source{}
	for _, p := range tree.Params {
		if p.Param.Version() == 0 {
			return nil, fmt.Errorf("%s: %w", p.Name, param.ErrNoValues)
		}
		sources[p.Name] = weightio.FromParam(p.Param)
	}
	for module, name := range tree.Modules {
		if layer, ok := module.(*sparse.Linear); ok {
			maps.DeleteFunc(sources, func(key string, _ weightio.Source) bool {
				return strings.HasPrefix(key, name+".") && key != name+".bias"
			})
			sources[name+".weight"] = denseSource(layer)
		}
	}
	slots, err := slotsOf(model.Config())
	if err != nil {
		return nil, err
	}
	surplus := maps.Clone(sources)
	for _, s := range slots {
		if !slices.Equal(sources[s.name].Shape, s.shape) {
			return nil, fmt.Errorf("the model is no longer a plain GPT-2: it has no %s of shape %v", s.name, s.shape)
		}
		delete(surplus, s.name)
	}
	if len(surplus) > 0 {
		return nil, fmt.Errorf("the model is no longer a plain GPT-2: the format has no place for %s", firstOf(slices.Collect(maps.Keys(surplus))))
	}
	return sources, nil
}

// denseSource fills in a layer's zeros only while it is being written.
func denseSource(layer *sparse.Linear) weightio.Source {
	return weightio.Source{
		Shape: []int{layer.Shape().Outputs, layer.Shape().Inputs},
		Scan: func(visit param.Visitor) error {
			matrix, err := layer.Matrix()
			if err != nil {
				return err
			}
			dense, err := matrix.Dense()
			if err != nil {
				return err
			}
			return visit(0, array.Wrap(dense))
		},
	}
}
