package tape

import (
	"slices"

	"github.com/gradus-ml/gradus/internal/core/array"
)

// scope is one block of a pass.
type scope struct {
	module any
	block  *scope // the outermost scope around it, or itself

	// Of an outermost scope only:
	saved            []*store // what its calls keep for backward
	rematerializable []*rematerialized
	end              int // the number of calls recorded when it ended
}

func (s *scope) noteSaved(saved *store) {
	if s != nil && saved.pooled {
		s.block.saved = append(s.block.saved, saved)
	}
}

// Scope runs fn on x as a block of module: values made inside are released when
// it ends, unless returned or kept for backward. If recompute, or if the tape
// recomputes all blocks, nothing is kept, and backward runs fn again.
func Scope(module any, x *Var, fn func(*Var) *Var, recompute bool) *Var {
	if x == nil {
		Fail("Scope", nil, "the input is nil")
	}
	t := x.tape
	t.lock()
	defer t.mu.Unlock()
	x.read("Scope")
	outer := t.scope
	s := &scope{module: module}
	s.block = s
	if outer != nil {
		s.block = outer.block
		if module == nil {
			s.module = outer.module
		}
	}
	t.scope = s
	// Deferred, since a caller may recover from a fault in fn and go on with the pass.
	defer func(recording bool, w *watch) { t.scope, t.recording, t.watch = outer, recording, w }(t.recording, t.watch)
	mark := len(t.live)
	var out *Var
	if t.recording && (recompute || t.options.Recompute && outer == nil) {
		out = t.checkpoint(x, fn)
	} else {
		out = t.inScope("Scope", x, fn)
	}
	out.MustBeAlive("Scope")
	if t.shared {
		return out
	}
	t.releaseFrom(mark, out)
	if outer == nil && t.recording {
		t.dropRematerializable(s, out)
		t.stash(s, out)
	}
	return out
}

// inScope runs the function of the innermost scope.
func (t *Tape) inScope(op string, x *Var, fn func(*Var) *Var) *Var {
	s := t.scope
	out := t.result(op, func() *Var { return fn(x) })
	t.shared = t.shared || t.scope != s // Scopes overlap only between goroutines.
	return out
}

// stash offers the keeper what a finished block saved for backward.
func (t *Tape) stash(block *scope, out *Var) {
	saved := block.saved
	block.saved = nil
	if t.keeper == nil {
		return
	}
	for _, s := range saved {
		if !s.pooled || s.stashed != nil || s == out.store {
			continue
		}
		stashed, err := t.keeper.Stash(s.buffer)
		Stop(err)
		if stashed != nil {
			t.held -= int64(s.buffer.Size())
			*s = store{refs: s.refs, pooled: true, stashed: stashed}
			block.saved = append(block.saved, s)
		}
	}
	block.end = len(t.calls)
	t.blocks = append(t.blocks, block)
}

// prefetchFor starts fetching the activations of the block before the one that
// the call at that position belongs to.
func (t *Tape) prefetchFor(position int) {
	for n := len(t.blocks); n > 0 && t.blocks[n-1].end > position; n-- {
		for _, block := range t.blocks[max(n-2, 0):n] {
			for _, s := range slices.Backward(block.saved) {
				if s.stashed != nil {
					s.stashed.Prefetch()
				}
			}
		}
		t.blocks = t.blocks[:n-1]
	}
}

// watch lists what a function that will be recomputed reads from outside itself.
type watch struct {
	serial int // of the newest value made before it
	outer  []*Var
	params []*Var
	seen   map[*Var]bool
}

func (w *watch) noteRead(v *Var) {
	if w != nil && v.serial <= w.serial && !w.seen[v] {
		w.seen[v] = true
		w.outer = append(w.outer, v)
	}
}

func (w *watch) noteParam(v *Var) {
	if w != nil {
		w.params = append(w.params, v)
	}
}

// checkpoint runs fn without recording, and records one call whose backward runs it again.
func (t *Tape) checkpoint(x *Var, fn func(*Var) *Var) *Var {
	site, mark, s := t.site, len(t.live), t.scope
	w := &watch{serial: t.serial, seen: map[*Var]bool{}}
	t.watch, t.recording = w, false
	w.noteRead(x)
	out := t.inScope("Recompute", x, fn)
	out.read("Recompute")
	t.watch, t.recording = nil, true
	if out.gradient != nil || t.shared { // An input or a parameter came straight through.
		return out
	}
	t.releaseFrom(mark, out)
	before := out.fingerprint()

	// The parameters are inputs so that their gradients stay open until the replay has run.
	inputs := slices.Clone(w.outer)
	for _, used := range w.params {
		if used.gradient != nil {
			inputs = append(inputs, t.use(used.gradient.param))
		}
	}
	c := t.begin("Recompute", append(inputs, out)...)
	c.quiet, c.runsUserCode = true, true
	for i := range w.outer {
		c.Keep(i)
	}
	c.View(len(inputs), out.layout)
	c.OnBackward(func(c *Call) {
		outerScope, outerSite := t.scope, t.site
		t.scope, t.site = s, site
		c.replay(w.outer, before, func() *Var { return fn(x) })
		t.scope, t.site = outerScope, outerSite
	})
	return c.End()[0]
}

// replay records forward again, on the kept inputs, and runs its backward.
func (c *Call) replay(outer []*Var, before array.Buffer, forward func() *Var) {
	t := c.tape
	calls, live := len(t.calls), len(t.live)
	swap := make([]*store, len(outer))
	for i, v := range outer {
		swap[i], v.store = v.store, c.inputs[i].store
	}
	restore := func() {
		for i, v := range outer {
			v.store = swap[i]
		}
	}
	out := func() *Var {
		defer restore()
		return t.result("Recompute", forward)
	}()
	t.mustBeAlone()
	if first := c.outputs[0]; !slices.Equal(out.layout.Shape, first.layout.Shape) || out.dtype != first.dtype {
		Fail("Recompute", [][]int{first.layout.Shape, out.layout.Shape},
			"the function gave another shape or type the second time: it must do the same both times")
	}
	after := out.fingerprint()
	t.checkResult(t.runtime().Holder(after), func() {
		if !resemble(before, after) {
			Fail("Recompute", nil, "the function gave other values the second time: it must not read a variable or a weight that has changed since")
		}
	})
	if out.gradient != nil {
		bridge := Call{tape: t, recording: true, inputs: []operand{{value: out.value}}, outputs: c.outputs}
		bridge.PassGrad(0)
		bridge.leave()
	}
	t.releaseFrom(live, nil)
	t.unwind(calls)
}
