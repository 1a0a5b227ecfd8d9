package tape

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/gradus-ml/gradus/internal/core/compute"

	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/core/pool"
)

// Package autograd's tests cover the tape as users see it. These cover what only a keeper sees.

var errDisk = errors.New("the disk failed")

// ledger keeps one parameter and every activation offered, and fails at its failAt-th request.
type ledger struct {
	param.Keeper
	pool             *pool.Pool
	values, gradient []float64
	failAt           int

	passes, pins, stashes int // still open
	requests, stashed     int
	hasGradient           bool
	finished              [][]float64 // the gradient at each GradientDone
}

func (l *ledger) request(open *int) error {
	l.requests++
	if l.requests == l.failAt {
		return errDisk
	}
	*open++
	return nil
}

func (l *ledger) BeginPass(context.Context, bool) error { return l.request(&l.passes) }
func (l *ledger) EndPass(error) error                   { l.passes--; return nil }
func (l *ledger) BeginBackward([]*param.Param) error    { return l.request(new(int)) }
func (l *ledger) Unpin(*param.Param)                    { l.pins-- }

func (l *ledger) Pin(*param.Param) (array.Buffer, error) {
	return array.Wrap(l.values), l.request(&l.pins)
}

func (l *ledger) Gradient(*param.Param) (gradient array.Buffer, add bool, err error) {
	add, l.hasGradient = l.hasGradient, true
	return array.Wrap(l.gradient), add, l.request(new(int))
}

func (l *ledger) GradientDone(*param.Param) error {
	l.finished = append(l.finished, slices.Clone(l.gradient))
	return l.request(new(int))
}

func (l *ledger) Stash(activation array.Buffer) (param.Stashed, error) {
	if err := l.request(&l.stashes); err != nil {
		return nil, err
	}
	l.stashed++
	defer activation.Return(l.pool)
	return &stash{l, slices.Clone(array.Elements[float64](activation))}, nil
}

type stash struct {
	*ledger
	kept []float64
}

func (s *stash) Prefetch() {}
func (s *stash) Drop()     { s.stashes-- }

func (s *stash) Take() (array.Buffer, error) {
	s.Drop()
	if err := s.request(new(int)); err != nil {
		return array.Buffer{}, err
	}
	buffer := array.Borrow(s.pool, array.Float64, len(s.kept))
	array.Convert(buffer, array.Wrap(s.kept))
	return buffer, nil
}

// times returns the product of two scalars. Its second output, which nothing uses, has no gradient.
func times(x, y *Var) *Var {
	c := Begin("Times", x, y)
	defer c.Close()
	Out[float64](c)[0] = In[float64](c, 0)[0] * In[float64](c, 1)[0]
	Out[float64](c)[0] = 0
	c.Keep(0, 1)
	c.OnBackward(func(c *Call) {
		if OutGrad[float64](c, 1) != nil {
			c.Fail("an unused output has a gradient")
		}
		for i := range 2 {
			InGradZeroed[float64](c, i)[0] += OutGrad[float64](c, 0)[0] * In[float64](c, 1-i)[0]
		}
	})
	return c.End()[0]
}

// seventhPower differentiates w⁷ at 2, in three blocks.
func seventhPower(t *testing.T, recompute bool, failAt int) (*ledger, error) {
	engine, err := cpu.New(cpu.Options{Threads: 1})
	if err != nil {
		t.Fatal(err)
	}
	l := &ledger{pool: engine.Pool(), values: []float64{2}, gradient: []float64{-1}, failAt: failAt}
	w := param.New(array.Float64, nil)
	w.SetKeeper(l)
	w.Touch()
	tape := New(Options{Runtime: compute.New(engine, engine), Recompute: recompute, Poison: true})
	_, err = tape.Backward(t.Context(), func() *Var {
		x := tape.Use(w)
		for range 3 {
			x = Scope(nil, x, func(x *Var) *Var { return times(times(x, tape.Use(w)), tape.Use(w)) }, false)
		}
		return x
	})
	if l.passes != 0 || l.pins != 0 || l.stashes != 0 || l.pool.InUse() != 0 {
		t.Errorf("failing at %d left %d passes, %d pins, %d stashes and %d bytes", failAt, l.passes, l.pins, l.stashes, l.pool.InUse())
	}
	return l, err
}

func TestAKeeperGetsEverythingBackWhereverItFails(t *testing.T) {
	for _, recompute := range []bool{false, true} {
		l, err := seventhPower(t, recompute, 0)
		if err != nil || len(l.finished) != 1 || l.finished[0][0] != 7*64 || l.stashed == 0 {
			t.Fatalf("recompute %v: %v, gradients %v, %d stashed", recompute, err, l.finished, l.stashed)
		}
		for failAt := 1; failAt <= l.requests; failAt++ {
			if _, err := seventhPower(t, recompute, failAt); !errors.Is(err, errDisk) {
				t.Errorf("recompute %v, failing at %d: %v", recompute, failAt, err)
			}
		}
	}
}
