package cpu

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

func TestChoiceOfSet(t *testing.T) {
	t.Setenv(setVariable, "")
	if name := newEngine(t, Options{}).Name(); name != simd.Supported()[0] {
		t.Errorf("the default set is %s", name)
	}
	t.Setenv(setVariable, simd.Portable)
	if name := newEngine(t, Options{}).Name(); name != simd.Portable {
		t.Errorf("the variable chose %s", name)
	}
	t.Setenv(setVariable, "abacus")
	if _, err := New(Options{}); err == nil || !strings.Contains(err.Error(), setVariable) {
		t.Errorf("a wrong variable gave %v", err)
	}
	if name := newEngine(t, Options{Set: simd.Portable}).Name(); name != simd.Portable {
		t.Errorf("the option chose %s", name)
	}
}

func TestAbsurdThreadCountsAreRefused(t *testing.T) {
	for _, threads := range []int{-1, MaxThreads + 1} {
		if _, err := New(Options{Threads: threads}); err == nil {
			t.Errorf("%d threads were accepted", threads)
		}
	}
}

func TestSerialSharesSetAndPool(t *testing.T) {
	e := newEngine(t, Options{Threads: 5})
	if s := e.Serial(); e.Threads() != 5 || s.Threads() != 1 || s.Pool() != e.Pool() || s.Set() != e.Set() || s.Serial() != s {
		t.Errorf("the serial engine of %+v is %+v", e, s)
	}
}

func TestSplitMakesFixedPieces(t *testing.T) {
	r := newRig(t, "")
	proptest.Check(t, func(t *rapid.T) {
		n, grain := rapid.IntRange(0, 200).Draw(t, "n"), rapid.IntRange(1, 50).Draw(t, "grain")
		want := make([]float64, n)
		for i := range want {
			want[i] = float64(i - i%grain + 1)
		}
		near(t, "starts", agreed(t, r, make([]float64, n), func(e *Engine, out []float64) {
			e.Split(n, grain, func(lo, hi int) {
				for i := lo; i < hi; i++ {
					out[i] += float64(lo + 1)
				}
			})
		}), want, 0)
	})
}

func TestCutsCoverTheirLength(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		length, unit := rapid.IntRange(1, 5000).Draw(t, "length"), rapid.IntRange(1, 32).Draw(t, "unit")
		limit := unit * rapid.IntRange(1, 50).Draw(t, "units")
		c, end := cutAtMost(length, unit, limit), 0
		_, first := c.part(0)
		for i := range c.parts {
			lo, hi := c.part(i)
			if lo != end || lo%unit != 0 || hi <= lo || hi-lo > min(limit, first) {
				t.Fatalf("part %d of %+v is %d to %d", i, c, lo, hi)
			}
			end = hi
		}
		if end != length {
			t.Fatalf("%+v ends at %d", c, end)
		}
	})
}

func TestGoroutinesShareAnEngine(t *testing.T) {
	const side = 80
	e := newEngine(t, Options{Threads: 3})
	var wg sync.WaitGroup
	for id := range 4 {
		wg.Go(func() {
			a, c := make([]float32, side*side), make([]float32, side*side)
			Fill(e, a, float32(id))
			for range 10 {
				Multiply(e, RowMajor(c, side, side), RowMajor(a, side, side).T(), RowMajor(a, side, side), Epilogue[float32]{})
				if got, want := Sum(e, c), float64(id*id*side*side*side); got != want {
					t.Errorf("the product sums to %v, want %v", got, want)
				}
			}
		})
	}
	wg.Wait()
}

func TestMisfitsPanic(t *testing.T) {
	e, six, four := newEngine(t, Options{}), make([]float32, 6), make([]float32, 4)
	wide, square, none := RowMajor(six, 2, 3), RowMajor(four, 2, 2), Epilogue[float32]{}
	for name, misfit := range map[string]func(){
		"lengths":     func() { Add(e, four, six, four) },
		"ragged rows": func() { Softmax(e, six, six, 4) },
		"depths":      func() { Multiply(e, square, wide, square, none) },
		"short data":  func() { Multiply(e, square, wide, RowMajor(four, 3, 2), none) },
		"strided c":   func() { Multiply(e, square.T(), wide, wide.T(), none) },
		"bias":        func() { Multiply(e, square, wide, wide.T(), Epilogue[float32]{Bias: six}) },
		"block":       func() { wide.Sub(1, 1, 1, 3) },
		"no stats": func() {
			var h Heads[float32]
			AttendGrad(e, Attention[float32]{Batch: 1, Heads: 1, Queries: 1}, h, h, h, h)
		},
		"released": func() {
			packed := Pack(e, wide.T())
			packed.Release()
			MultiplyPacked(e, square, wide, packed, none)
		},
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if message := fmt.Sprint(recover()); !strings.HasPrefix(message, "cpu: ") {
					t.Errorf("panicked with %s", message)
				}
			}()
			misfit()
		})
	}
}
