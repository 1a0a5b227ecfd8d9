package sparse

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/gradus-ml/gradus/internal/backend/cpu/csr"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
)

// RigLOptions configures a [RigL].
type RigLOptions struct {
	// Until is the step from which the patterns stay as they are. About three quarters of the run is usual.
	Until int
	// Every is the number of steps between changes. Zero means 100.
	Every int
	// Fraction is the share of a layer's blocks that may move at first. It falls along a cosine, to none at
	// Until. Zero means 0.3.
	Fraction float64
	// Sum, if set, replaces each score with its sum over all replicas, so that they choose the same blocks.
	// Every replica calls it with the same lengths in the same order.
	Sum func(scores []float32) error
}

// RigL prunes and regrows a model's sparse layers as it trains, by the method of Evci and others in "Rigging the
// Lottery". At intervals each layer drops its lightest blocks and grows as many where the dense gradient is largest.
// New blocks start at zero, and those that stay keep their optimizer state.
//
// The schedule depends on the step alone and nothing lasts from one step to the next, so a resumed run needs
// only the same options.
type RigL struct {
	options  RigLOptions
	layers   []namedLayer
	fraction float64 // of the step under way
}

type namedLayer struct {
	name string
	*Linear
}

// growthScores has, for every place in a layer's grid of blocks, the magnitude of its gradient summed over passes.
type growthScores struct {
	mu      sync.Mutex
	byPlace []float32
}

// NewRigL returns a schedule for every [Linear] in a module. There may be none.
func NewRigL(module any, options RigLOptions) (*RigL, error) {
	options.Every, options.Fraction = cmp.Or(options.Every, 100), cmp.Or(options.Fraction, 0.3)
	switch {
	case options.Until < 1:
		return nil, fmt.Errorf("sparse: RigL's Until is %d, but must be at least 1", options.Until)
	case options.Every < 1:
		return nil, fmt.Errorf("sparse: RigL's Every is %d, but must be at least 1", options.Every)
	case !(options.Fraction > 0 && options.Fraction <= 1):
		return nil, fmt.Errorf("sparse: RigL's Fraction is %v, but must be above 0 and at most 1", options.Fraction)
	}
	tree, err := param.Walk(module)
	if err != nil {
		return nil, err
	}
	r := &RigL{options: options}
	for m, name := range tree.Modules {
		if l, ok := m.(*Linear); ok {
			r.layers = append(r.layers, namedLayer{name, l})
		}
	}
	slices.SortFunc(r.layers, func(a, b namedLayer) int { return cmp.Compare(a.name, b.name) })
	for _, l := range r.layers {
		if err := l.checkParams(); err != nil {
			return nil, l.wrap(err)
		}
		if inner(l.Values).DType() != array.Float32 {
			return nil, l.wrap(errors.New("sparse: RigL needs float32 layers"))
		}
	}
	return r, nil
}

func (l namedLayer) wrap(err error) error {
	if l.name == "" {
		return err
	}
	return fmt.Errorf("%s: %w", l.name, err)
}

// Fraction returns the share of blocks that may move at the end of a step, which is 0 for most. Steps count from 1.
func (r *RigL) Fraction(step int) float64 {
	o := r.options
	if step < 1 || step >= o.Until || step%o.Every != 0 {
		return 0
	}
	return o.Fraction * (1 + math.Cos(math.Pi*float64(step)/float64(o.Until))) / 2
}

// BeginStep comes before a step's backward passes, and again if they failed and are repeated. If the step is one of
// change, they also compute the dense gradient, a slice at a time, and keep a score for each block of it.
func (r *RigL) BeginStep(step int) {
	r.fraction = r.Fraction(step)
	for _, l := range r.layers {
		var scores *growthScores
		if r.fraction > 0 && l.Values.Trainable() {
			scores = &growthScores{byPlace: make([]float32, l.shape.Places())}
		}
		l.scores.Store(scores)
	}
}

// EndStep comes after the optimizer's step. It changes the patterns if that is due, and returns how many blocks moved.
// Frozen layers stay as they are, and so do those that no gradient reached.
func (r *RigL) EndStep() (moved int, err error) {
	for _, l := range r.layers {
		scores := l.scores.Swap(nil)
		if scores == nil || err != nil {
			continue
		}
		n, failure := r.rewire(l.Linear, scores.byPlace)
		moved += n
		if failure != nil {
			err = l.wrap(failure)
		}
	}
	return moved, err
}

func (r *RigL) rewire(l *Linear, scores []float32) (moved int, err error) {
	if err := l.checkNoGradient(); err != nil {
		return 0, err
	}
	if r.options.Sum != nil {
		if err := r.options.Sum(scores); err != nil {
			return 0, err
		}
	}
	if top := float64(slices.Max(scores)); top == 0 {
		return 0, nil
	} else if math.IsNaN(top) || math.IsInf(top, 0) {
		return 0, errors.New("sparse: the dense gradient is not finite; lower the learning rate")
	}
	m, err := l.Matrix()
	if err != nil {
		return 0, err
	}
	before := m.index.Places()
	after := regrow(m, before, scores, int(r.fraction*float64(len(before))))
	moves := commonBlocks(before, after)
	if len(moves) == len(before) {
		return 0, nil
	}
	defer inner(l.Values).SetOrigin(inner(l.Values).Origin()) // To nn.Init this is training, not loading.
	index, err := csr.IndexOf(l.shape, after)
	if err == nil {
		err = l.setPattern(index, moves)
	}
	if err == nil {
		err = l.moveBlocks(param.Values, moves)
	}
	return len(before) - len(moves), err
}

// regrow returns the places of m's blocks once the n lightest have competed with the empty places by score.
// It overwrites the scores.
func regrow(m *Matrix, places []int64, scores []float32, n int) []int64 {
	weights := make([]float32, 0, len(places))
	for block := range slices.Chunk(m.values, m.index.Shape().Area()) {
		weights = append(weights, csr.Magnitude(block))
	}
	for _, safe := range highest(weights, len(places)-n) {
		scores[places[safe]] = float32(math.Inf(1))
	}
	return highest(scores, len(places))
}
