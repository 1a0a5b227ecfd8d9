package tape

import (
	"cmp"
	"errors"
	"slices"

	"github.com/gradus-ml/gradus/internal/core/param"
)

var errShared = errors.New("several goroutines computed in one pass at once: give each a tape and a pass of its own")

// lock comes before any change to the pass. Finding it taken means that goroutines share the pass, which makes the
// order of its sums, masks and scopes a matter of chance. A panic on the user's goroutine would end the program,
// so they take turns and release nothing, and the pass fails when its function returns.
func (t *Tape) lock() {
	if !t.mu.TryLock() {
		t.mu.Lock()
		t.shared = true
	}
}

func (t *Tape) mustBeAlone() {
	if t.shared {
		Stop(errShared)
	}
}

// unlocked runs the user's code, which may compute, from where the lock is held.
func (t *Tape) unlocked(fn func()) {
	t.mu.Unlock()
	defer t.lock()
	fn()
}

// Close lets the next operation begin, whether this one got to [Call.End] or failed.
func (c *Call) Close() { c.tape.mu.Unlock() }

// RunUserCode runs the user's code in the middle of the call. That code must use the call through [Call.Enter].
func (c *Call) RunUserCode(fn func()) {
	c.runsUserCode = true
	c.tape.unlocked(fn)
}

// Enter lets the function given to RunUserCode use the call, until Leave.
func (c *Call) Enter() { c.tape.lock() }

// Leave ends what Enter began.
func (c *Call) Leave() { c.tape.mu.Unlock() }

// lockGradients keeps other tapes from the gradients of the call's parameters. It appends those to params.
func (c *Call) lockGradients(params []*param.Param) []*param.Param {
	for _, in := range c.inputs {
		if g := in.gradient; g != nil && g.param != nil {
			params = append(params, g.param)
		}
	}
	slices.SortFunc(params, func(a, b *param.Param) int { return cmp.Compare(a.Serial(), b.Serial()) })
	params = slices.Compact(params)
	for _, p := range params {
		p.GradientLock().Lock()
	}
	return params
}

func unlockGradients(params []*param.Param) {
	for _, p := range params {
		p.GradientLock().Unlock()
	}
}
