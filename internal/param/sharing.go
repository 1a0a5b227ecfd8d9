package param

import (
	"sync"
	"sync/atomic"
)

// sharing is what lets goroutines that use one parameter either take turns or notice each other.
// A pass and a writer each announce themselves before they look for the other, so at least one of them sees it.
type sharing struct {
	// GradientLock is held while the gradient is added to or read. Take several in the order of their serials.
	GradientLock sync.Mutex

	writers  atomic.Int32
	passes   atomic.Int32
	discards atomic.Uint64
}

// BeginWrite announces a change of the values, until EndWrite. It reports whether no other is under way.
func (s *sharing) BeginWrite() (alone bool) { return s.writers.Add(1) == 1 }

// EndWrite comes after [Param.Touch], if the values did change.
func (s *sharing) EndWrite() { s.writers.Add(-1) }

// Writing reports whether the values are being changed.
func (s *sharing) Writing() bool { return s.writers.Load() > 0 }

// BeginTraining announces a pass that will add to the gradient, until EndTraining.
func (s *sharing) BeginTraining() { s.passes.Add(1) }

// EndTraining ends what BeginTraining began.
func (s *sharing) EndTraining() { s.passes.Add(-1) }

// InTraining reports whether a pass may still add to the gradient.
func (s *sharing) InTraining() bool { return s.passes.Load() > 0 }

// Discards counts the calls of [Param.DiscardGradient].
func (s *sharing) Discards() uint64 { return s.discards.Load() }

// DiscardGradient clears the gradient, in a way that the passes which are adding to it notice.
func (p *Param) DiscardGradient() {
	p.GradientLock.Lock()
	defer p.GradientLock.Unlock()
	p.discards.Add(1)
	p.SetHasGrad(false)
}
