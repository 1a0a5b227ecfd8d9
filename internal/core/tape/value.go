package tape

import (
	"slices"

	"github.com/gradus-ml/gradus/internal/backend"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
)

// Var is a value in a pass. autograd.Var is this type under another name.
// It is never reused, so one kept too long can only fail.
type Var struct {
	tape   *Tape
	serial int
	value
}

// value is a view of a store.
type value struct {
	layout   array.Layout
	dtype    array.DType
	store    *store    // nil once released
	gradient *gradient // nil if none is needed
}

// store is the memory behind values. It goes back to the pool with its last reference.
type store struct {
	buffer  array.Buffer
	refs    int
	pooled  bool
	param   *param.Param  // if set, the memory is the parameter's, and is pinned for each read
	stashed param.Stashed // if set, the memory is with the keeper
}

// gradient collects the gradient of a value, in row-major order. Reshaping shares it.
type gradient struct {
	store  *store // nil before the first contribution; may be shared, and is then copied on write
	writer *Call  // the last call that was handed the memory

	// A parameter's gradient lives with the parameter.
	param    *param.Param
	discards uint64 // the parameter's, as backward began
	inFunc   bool
	pending  int // recorded calls that have yet to run backward
}

// Input brings an array into the pass, without copying it.
func (t *Tape) Input(a *array.Array) *Var {
	t.lock()
	defer t.mu.Unlock()
	t.mustBeInPass("Input")
	if a == nil || a.Buffer().DType() == 0 {
		Fail("Input", nil, "the tensor is nil")
	}
	return t.newVar(value{layout: a.Layout(), dtype: a.Buffer().DType(), store: &store{buffer: a.Buffer()}})
}

// Use brings a parameter into the pass. A nil one gives nil, for optional inputs.
func (t *Tape) Use(p *param.Param) *Var {
	t.lock()
	defer t.mu.Unlock()
	return t.use(p)
}

func (t *Tape) use(p *param.Param) *Var {
	t.mustBeInPass("Use")
	if p == nil {
		return nil
	}
	if p.Version() == 0 {
		Stop(param.ErrNoValues)
	}
	t.join(p.Keeper())
	v := value{layout: array.RowMajor(p.Shape()...), dtype: p.DType(), store: &store{param: p}}
	if t.training && p.Trainable() {
		v.gradient = t.gradientOf(p)
	}
	t.weights = append(t.weights, weight{p, p.Version()})
	if p.Writing() {
		Fail("Use", [][]int{p.Shape()}, "another goroutine is changing the parameter: wait until its step or load has ended")
	}
	if v.gradient != nil {
		t.guessStep(p)
	}
	used := t.newVar(v)
	t.watch.noteParam(used)
	return used
}

func (t *Tape) join(keeper param.Keeper) {
	if keeper == nil || keeper == t.keeper {
		return
	}
	if t.keeper != nil {
		Fail("Use", nil, "one pass can't use the parameters of two placements: place a struct that holds both models")
	}
	Stop(keeper.BeginPass(t.ctx, t.training))
	t.keeper = keeper
}

func (t *Tape) newVar(v value) *Var {
	v.store.refs++
	t.serial++
	made := &Var{tape: t, serial: t.serial, value: v}
	t.live = append(t.live, made)
	return made
}

// Tape returns the tape that made v.
func (v *Var) Tape() *Tape { return v.tape }

// Layout returns v's shape and strides: don't change them.
func (v *Var) Layout() array.Layout { return v.layout }

// DType returns the element type.
func (v *Var) DType() array.DType { return v.dtype }

// Alive reports whether v can still be read.
func (v *Var) Alive() bool { return v.store != nil }

// MustBeAlive fails in op's name if v has been released.
func (v *Var) MustBeAlive(op string) {
	if !v.Alive() {
		Fail(op, [][]int{v.layout.Shape}, "the value's pass or scope has ended: return it from there, or copy it out with Tensor; goroutines need a tape each")
	}
}

// read checks that v may be used now, and returns what it refers to.
func (v *Var) read(op string) value {
	if v.Alive() && v.store.refs == 0 { // v is a copy of a Var that has been released.
		v.store = nil
	}
	v.MustBeAlive(op)
	v.tape.watch.noteRead(v)
	return v.value
}

// Snapshot returns a copy of v that outlives the pass.
func (v *Var) Snapshot(op string) *array.Array {
	v.tape.lock()
	defer v.tape.mu.Unlock()
	return v.snapshot(op)
}

func (v *Var) snapshot(op string) *array.Array {
	s := v.read(op).store
	v.tape.wait()
	buffer := v.tape.pin(s)
	defer v.tape.unpin(s)
	copied := backend.Contiguous(array.Alloc(v.dtype, v.layout.Size()), v.layout.Shape...)
	v.tape.runtime().CPU().Copy(copied, backend.View{Data: buffer.Host(), Layout: v.layout})
	return array.New(copied.Data, copied.Layout)
}

// Alias returns v's memory under another layout. Unless detached it shares v's
// gradient too, so the layout must keep the elements in the same row-major order.
func (v *Var) Alias(op string, layout array.Layout, detached bool) *Var {
	v.tape.lock()
	defer v.tape.mu.Unlock()
	alias := v.read(op)
	alias.layout = layout
	if detached {
		alias.gradient = nil
	}
	return v.tape.newVar(alias)
}

// releaseFrom releases the values made since live had that length, but for one.
func (t *Tape) releaseFrom(mark int, spared *Var) {
	if t.shared { // Some of them are another goroutine's.
		return
	}
	released := t.live[mark:]
	keep := spared != nil && slices.Contains(released, spared)
	for _, v := range released {
		if v != spared {
			t.release(v.store)
			v.store = nil
		}
	}
	clear(released)
	t.live = t.live[:mark]
	if keep {
		t.live = append(t.live, spared)
	}
}

func (t *Tape) borrow(on backend.Backend, dtype array.DType, n int) array.Buffer {
	t.held += int64(n) * int64(dtype.Size())
	buffer := on.Borrow(dtype, n)
	t.poison(buffer)
	return buffer
}

func (t *Tape) poison(buffer array.Buffer) {
	if t.options.Poison && !buffer.OnDevice() && buffer.Len() > 0 {
		bytes := buffer.Bytes()
		bytes[0] = 0xff
		for done := 1; done < len(bytes); done *= 2 {
			copy(bytes[done:], bytes[:done])
		}
	}
}

func (t *Tape) free(buffer array.Buffer) {
	t.held -= int64(buffer.Size())
	t.poison(buffer)
	t.runtime().Holder(buffer).Return(buffer)
}

func (t *Tape) newStore(on backend.Backend, dtype array.DType, n int) *store {
	return &store{buffer: t.borrow(on, dtype, n), refs: 1, pooled: true}
}

func (t *Tape) release(s *store) {
	if s == nil {
		return
	}
	s.refs--
	if s.refs > 0 {
		return
	}
	if s.stashed != nil {
		s.stashed.Drop()
	} else if s.pooled {
		t.free(s.buffer)
	}
	*s = store{}
}

// pin returns a store's memory, from wherever it is kept.
func (t *Tape) pin(s *store) array.Buffer {
	switch {
	case s.param != nil && s.param.Keeper() != nil:
		buffer, err := s.param.Keeper().Pin(s.param)
		Stop(err)
		return buffer
	case s.param != nil:
		return s.param.MemoryOn(t.runtime().For(s.param.DType()), param.Values)
	case s.stashed != nil:
		stashed := s.stashed
		s.stashed, s.pooled = nil, false // Nothing is left to release if Take fails.
		buffer, err := stashed.Take()
		Stop(err)
		s.buffer, s.pooled = buffer, true
		t.held += int64(buffer.Size())
	}
	return s.buffer
}

func (t *Tape) unpin(s *store) {
	if s.param != nil && s.param.Keeper() != nil {
		s.param.Keeper().Unpin(s.param)
	}
}
