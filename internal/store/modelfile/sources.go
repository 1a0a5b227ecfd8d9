package modelfile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/store/weightio"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/sparse"
)

// sourcesOf returns a model's weights as those of the dense model of its config.
func sourcesOf(config arch.Config, model arch.Model) (map[string]weightio.Source, error) {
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
		var plain weightio.Source
		switch layer := module.(type) {
		case *sparse.Linear:
			plain = denseSource(layer)
		case *nn.LoRA:
			plain = mergedSource(layer)
		default:
			continue
		}
		maps.DeleteFunc(sources, func(key string, _ weightio.Source) bool {
			return strings.HasPrefix(key, name+".") && key != name+".bias"
		})
		sources[name+".weight"] = plain
	}
	dense, err := config.Build()
	if err != nil {
		return nil, err
	}
	surplus := maps.Clone(sources)
	for _, p := range nn.Parameters(dense) {
		if !slices.Equal(sources[p.Name].Shape, p.Shape()) {
			return nil, fmt.Errorf("the model is no longer a plain %s: it has no %s of shape %v", config.Title(), p.Name, p.Shape())
		}
		delete(surplus, p.Name)
	}
	if len(surplus) > 0 {
		return nil, fmt.Errorf("the model is no longer a plain %s: the format has no place for %s", config.Title(), firstOf(slices.Collect(maps.Keys(surplus))))
	}
	return sources, nil
}

// mergedSource adds an adapter to its weight only while that is being written.
func mergedSource(layer *nn.LoRA) weightio.Source {
	return weightio.Source{Shape: layer.Weight.Shape(), Scan: func(visit param.Visitor) error {
		merged, err := layer.Merge()
		if err != nil {
			return err
		}
		return (*param.Param)(merged.Weight).Scan(param.Values, visit)
	}}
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
