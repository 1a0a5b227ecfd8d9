package param

import (
	"context"

	"github.com/gradus-ml/gradus/internal/backend"

	"github.com/gradus-ml/gradus/internal/core/array"
)

// Keeper holds the parameters of one model somewhere else than whole in this
// process's memory. The tape and the optimizers call it; the device layer
// implements it. It serves one pass or update at a time.
type Keeper interface {
	// Fill, Scan and ResetState serve the methods of Param with those names.
	Fill(p *Param, slot Slot, write Visitor) error
	Scan(p *Param, slot Slot, read Visitor) error
	ResetState(p *Param) error

	// BeginPass is called when a pass first uses one of the parameters.
	BeginPass(ctx context.Context, training bool) error
	// Pin returns p's values, which stay valid until Unpin.
	Pin(p *Param) (array.Buffer, error)
	Unpin(p *Param)
	// Stash offers an activation that is not needed until backward. The keeper
	// takes the pooled buffer over, or returns nil to leave it in memory.
	Stash(activation array.Buffer) (Stashed, error)
	// BeginBackward lists the parameters for which GradientDone will be called.
	BeginBackward(expected []*Param) error
	// Gradient returns the memory that backward adds to or, unless add, overwrites.
	Gradient(p *Param) (gradient array.Buffer, add bool, err error)
	// GradientDone says that this pass has nothing more to add to p's gradient.
	GradientDone(p *Param) error
	// EndPass ends what BeginPass began. failure is why the pass stopped early, or nil.
	EndPass(failure error) error
	// DiscardGradients clears all gradients, those that only other replicas computed too.
	DiscardGradients()

	// Settle finishes combining the replicas' gradients, so that HasGrad agrees on all of them.
	Settle() error
	// Gradients shows visit this replica's share of the gradients, in batches.
	// Each Part starts a multiple of PartAlignment into its parameter's share.
	Gradients(params []*Param, visit func([]Part)) error
	// Total sums x over the replicas that hold the other shares.
	Total(x float64) (float64, error)
	// Update is like Gradients, with values and state too, which it then stores and shares.
	Update(params []*Param, visit func([]Part)) error
}

// PartAlignment lets sums over parts be grouped the same way, wherever they were cut.
const PartAlignment = backend.Piece

// Part is the same range of elements of each slot of a parameter.
type Part struct {
	Param            *Param
	Values, Gradient array.Buffer
	State            []array.Buffer
}

// Stashed is an activation that a keeper has put away.
type Stashed interface {
	// Prefetch starts bringing it back.
	Prefetch()
	// Take returns it in a pooled buffer. Either Take or Drop is called, once.
	Take() (array.Buffer, error)
	Drop()
}
