package arch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/sparse"
	"github.com/gradus-ml/gradus/tensor"
)

// DefaultBlock is the side of a sparse matrix's blocks, unless the user says otherwise.
const DefaultBlock = 16

// Sparsifiable is an architecture whose blocks have an MLP that may be made sparse.
type Sparsifiable interface {
	Config
	// MLP returns how the names of a block's MLP layers end. Each is an nn.Layer of hidden × width, or the reverse.
	MLP() (endings []string, hidden int)
}

// WithDensity returns r with sparse MLPs, or with dense ones if density is 1.
func (r Recipe) WithDensity(density float64, block int) Recipe {
	r.Density, r.Block = density, block
	if density == 1 {
		r.Density, r.Block = 0, 0
	}
	return r
}

// Sparse reports whether the MLP matrices are sparse. If r is valid, its Config is then [Sparsifiable].
func (r Recipe) Sparse() bool { return r.Density != 0 || r.Block != 0 }

func (r Recipe) validateSparse() error {
	config, ok := r.Config.(Sparsifiable)
	if !ok {
		return fmt.Errorf("a %s has no MLP matrices to make sparse", r.Config.Title())
	}
	if err := config.Validate(); err != nil {
		return err
	}
	_, hidden := config.MLP()
	switch width := config.Sizes().Width; {
	case !(r.Density > 0 && r.Density < 1):
		return fmt.Errorf("the density is %v, and must be above 0 and at most 1", r.Density)
	case r.Block < 1 || width%r.Block != 0 || hidden%r.Block != 0:
		return fmt.Errorf("blocks of %d don't divide the MLP's %d×%d matrices", r.Block, hidden, width)
	}
	return nil
}

// SetDensity changes, in place, the MLPs of a model that r built and that has its weights, and
// returns the model's new recipe. Below a density of 1 each matrix keeps its heaviest blocks. At 1
// it is dense, with zeros where nothing was stored.
//
// Call it before making an optimizer or placing the model on replicas or disk.
func (r Recipe) SetDensity(model Model, density float64, block int) (Recipe, error) {
	changed := r.WithDensity(density, block)
	if err := changed.Validate(); err != nil || changed == r {
		return r, err
	}
	return changed, changed.convertMLPs(model)
}

// convertMLPs gives the model r's density.
func (r Recipe) convertMLPs(model Model) error {
	endings, _ := r.Config.(Sparsifiable).MLP()
	return nn.Replace(model, func(name string, layer nn.Layer) (nn.Layer, error) {
		if !slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(name, ending) }) {
			return layer, nil
		}
		return r.convertLayer(layer)
	})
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
