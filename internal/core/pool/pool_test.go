package pool

import (
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

func address[T Element](s []T) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(s))) }

func TestClassesWasteLittle(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(1, 1<<30).Draw(t, "size")
		class, rounded := classOf(size)
		if rounded < size || rounded > size+max(size/steps, alignment) {
			t.Fatalf("%d bytes round to %d", size, rounded)
		}
		if again, same := classOf(rounded); again != class || same != rounded {
			t.Fatalf("class %d of %d bytes became class %d of %d", class, rounded, again, same)
		}
		if next, _ := classOf(rounded + 1); next != class+1 {
			t.Fatalf("class %d is followed by %d", class, next)
		}
	})
}

func TestLiveBuffersAreAlignedAndApart(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		var p Pool
		p.SetIdleLimit(rapid.Int64Range(-1, 1<<16).Draw(t, "limit"))
		live := map[int32][]int32{}
		for i, n := range rapid.SliceOf(rapid.IntRange(1, 9000)).Draw(t, "sizes") {
			s := Get[int32](&p, n)
			if len(s) != n || address(s)%alignment != 0 {
				t.Fatalf("asked for %d, got %d at %#x", n, len(s), address(s))
			}
			for k := range s {
				s[k] = int32(i + 1)
			}
			live[int32(i+1)] = s
			if n%2 == 0 {
				Put(&p, live[int32(i)])
				delete(live, int32(i))
			}
		}
		for mark, s := range live {
			if slices.Min(s) != mark || slices.Max(s) != mark {
				t.Fatalf("buffer %d was overwritten", mark)
			}
			Put(&p, s)
		}
		if p.InUse() != 0 {
			t.Fatalf("%d bytes in use after all were put back", p.InUse())
		}
	})
}

func TestMostRecentlyFreedComesFirst(t *testing.T) {
	p := New()
	a, b := Get[float32](p, 1000), Get[float32](p, 1000)
	Put(p, a)
	Put(p, b[:0])
	if got := Get[float64](p, 500); address(got) != address(b) {
		t.Error("did not get the buffer freed last")
	}
}

func TestSteadyUseDoesNotAllocate(t *testing.T) {
	p := New()
	step := func() {
		a, b := Get[float32](p, 5000), Get[byte](p, 70)
		Put(p, a)
		Put(p, b)
	}
	if n := testing.AllocsPerRun(100, step); n != 0 {
		t.Errorf("%v allocations a step", n)
	}
}

func TestChangingShapesKeepMemoryFlat(t *testing.T) {
	p, rng := New(), rand.New(rand.NewPCG(1, 2))
	var peak int64
	for range 60 {
		var live [][]byte
		size := 1 + rng.IntN(1<<20)
		for range 8 {
			live = append(live, Get[byte](p, size))
		}
		peak = max(peak, p.InUse())
		for _, b := range live {
			Put(p, b)
		}
		if limit := peak*3/2 + freeAllowance; p.Idle() > limit {
			t.Fatalf("holds %d bytes after needing at most %d", p.Idle(), peak)
		}
	}
}

func TestLongIdleBuffersAreDropped(t *testing.T) {
	p := New()
	Put(p, Get[byte](p, 1<<20))
	for range 2 * sweepPeriod {
		Put(p, Get[byte](p, 64))
	}
	if p.Idle() != 64 {
		t.Errorf("%d bytes idle, want only the busy buffer's 64", p.Idle())
	}
}

func TestIdleLimitAndTrim(t *testing.T) {
	p := New()
	old, young := Get[byte](p, 4096), Get[byte](p, 8192)
	Put(p, old)
	kept := Get[byte](p, 64)
	Put(p, young)
	p.SetIdleLimit(10000)
	if p.Idle() != 8192 {
		t.Errorf("%d bytes idle, want the younger buffer's 8192", p.Idle())
	}
	p.Trim()
	if p.Idle() != 0 || p.InUse() != int64(len(kept)) {
		t.Errorf("after Trim: %d idle, %d in use", p.Idle(), p.InUse())
	}
}

func TestAllocIsZeroedAndAligned(t *testing.T) {
	for _, n := range []int{1, 17, hugePage} {
		s := Alloc[uint16](n)
		if len(s) != n || address(s)%alignment != 0 || slices.Max(s) != 0 {
			t.Errorf("Alloc(%d): %d values at %#x, largest %d", n, len(s), address(s), slices.Max(s))
		}
	}
}

func TestMisuseFailsLoudly(t *testing.T) {
	for name, misuse := range map[string]func(*Pool){
		"negative size":  func(p *Pool) { Get[byte](p, -1) },
		"foreign buffer": func(p *Pool) { Put(p, make([]float32, 3)) },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Error("no panic")
				}
			}()
			misuse(New())
		})
	}
}

func TestConcurrentUse(t *testing.T) {
	p := New()
	var wg sync.WaitGroup
	for id := range int32(4) {
		wg.Go(func() {
			for range 500 {
				s := Get[int32](p, 16)
				s[0] = id
				other := Get[int32](p, 16)
				if s[0] != id {
					t.Error("two goroutines hold one buffer")
				}
				Put(p, s)
				Put(p, other)
			}
		})
	}
	wg.Wait()
}
