package param

import (
	"sync"
	"sync/atomic"
)

// sharing is what lets goroutines that use one parameter either take turns or notice each other.
// A pass and a writer each announce themselves before they look for the other, so at least one of them sees it.
type sharing struct {
	gradient sync.Mutex
	writers  atomic.Int32
	passes   atomic.Int32
	discards atomic.Uint64
}

// GradientLock is held while the gradient is added to or read. Take several in the order of their serials.
func (p *Param) GradientLock() *sync.Mutex { return &p.sharing.gradient }

// BeginWrite announces a change of the values, until EndWrite. It reports whether no other is under way.
func (p *Param) BeginWrite() (alone bool) { return p.sharing.writers.Add(1) == 1 }

// EndWrite comes after [Param.Touch], if the values did change.
func (p *Param) EndWrite() { p.sharing.writers.Add(-1) }

// Writing reports whether the values are being changed.
func (p *Param) Writing() bool { return p.sharing.writers.Load() > 0 }

// BeginTraining announces a pass that will add to the gradient, until EndTraining.
func (p *Param) BeginTraining() { p.sharing.passes.Add(1) }

// EndTraining ends what BeginTraining began.
func (p *Param) EndTraining() { p.sharing.passes.Add(-1) }

// InTraining reports whether a pass may still add to the gradient.
func (p *Param) InTraining() bool { return p.sharing.passes.Load() > 0 }

// Discards counts the calls of [Param.DiscardGradient].
func (p *Param) Discards() uint64 { return p.sharing.discards.Load() }

// DiscardGradient clears the gradient, in a way that the passes which are adding to it notice.
func (p *Param) DiscardGradient() {
	p.sharing.gradient.Lock()
	defer p.sharing.gradient.Unlock()
	p.sharing.discards.Add(1)
	p.SetHasGrad(false)
}
