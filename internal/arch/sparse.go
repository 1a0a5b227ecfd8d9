package arch

import (
	"errors"
	"fmt"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/sparse"
	"github.com/gradus-ml/gradus/tensor"
)

// SetDensity changes, in place, the MLPs of a model that r built and that has its weights, and
// returns the model's new recipe. Below a density of 1 each matrix keeps its heaviest blocks. At 1
// it is dense, with zeros where nothing was stored, which is how a sparse model is exported.
//
// Call it before making an optimizer or placing the model on replicas or disk.
func (r Recipe) SetDensity(model Model, density float64, block int) (Recipe, error) {
	changed := r.WithDensity(density, block)
	if err := changed.Validate(); err != nil || changed == r {
		return r, err
	}
	transformer, ok := model.(*gpt2.Model)
	if !ok {
		return r, errors.New("only a GPT-2 has MLP matrices to make sparse")
	}
	return changed, changed.convertMLPs(transformer)
}

// convertMLPs gives the model r's kind of MLP, one layer at a time so that memory stays flat.
func (r Recipe) convertMLPs(model *gpt2.Model) error {
	for i, block := range model.Blocks {
		for _, layer := range []*nn.Layer{&block.Up, &block.Down} {
			converted, err := r.convertLayer(*layer)
			if err != nil {
				return fmt.Errorf("the MLP of layer %d: %w", i, err)
			}
			*layer = converted
		}
	}
	return nil
}

func (r Recipe) convertLayer(layer nn.Layer) (nn.Layer, error) {
	dense, err := toDense(layer)
	if err != nil || !r.Sparse() {
		return dense, err
	}
	return sparse.Sparsify(dense, sparse.LinearOptions{Density: r.Density, Block: sparse.Block{Rows: r.Block, Cols: r.Block}})
}

func toDense(layer nn.Layer) (*nn.Linear, error) {
	switch l := layer.(type) {
	case *nn.Linear:
		return l, nil
	case *sparse.Linear:
		matrix, err := l.Matrix()
		if err != nil {
			return nil, err
		}
		values, err := matrix.Dense()
		if err != nil {
			return nil, err
		}
		weights := tensor.New(values, l.Shape().Outputs, l.Shape().Inputs)
		return &nn.Linear{Weight: autograd.ParamOf(weights), Bias: l.Bias}, nil
	}
	return nil, fmt.Errorf("a %T is neither dense nor sparse", layer)
}
