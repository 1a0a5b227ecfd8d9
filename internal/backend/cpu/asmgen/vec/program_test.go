package vec

import (
	"strings"
	"testing"
)

func generate(body func(k *Kernel)) (map[string][]byte, error) {
	return Generate(Package{Name: "p", Table: "table", Kernels: func(t *Target) { t.Func("f", "func(x []float32, n int)", body) }})
}

func TestRunningOutOfRegistersIsAnError(t *testing.T) {
	keep := func(n int) func(*Kernel) {
		return func(k *Kernel) {
			for _, v := range k.Zeros(n) {
				k.Ptr("x").At(0).Store(v)
			}
		}
	}
	if _, err := generate(keep(16)); err != nil {
		t.Error(err)
	}
	if _, err := generate(keep(17)); err == nil || !strings.Contains(err.Error(), "fAVX2: out of vector registers") {
		t.Errorf("17 vectors gave %v", err)
	}
}

func TestValueThatEntersALoopKeepsItsRegister(t *testing.T) {
	var outer, inner, after Vec
	_, err := generate(func(k *Kernel) {
		x := k.Ptr("x").At(0)
		outer = k.Const(1)
		k.Repeat(k.Int("n"), func() {
			k.Repeat(k.Int("n"), func() { x.Store(outer) })
			inner = k.Const(2)
			x.Store(inner)
		})
		after = k.Const(3)
		x.Store(after)
	})
	if err != nil {
		t.Fatal(err)
	}
	if inner.r.number == outer.r.number || after.r.number != outer.r.number {
		t.Errorf("the registers are %d before the loop, %d in it and %d after it", outer.r.number, inner.r.number, after.r.number)
	}
}

func TestCopyIsMadeOnlyOfALiveValue(t *testing.T) {
	for live, want := range map[bool]int{false: 0, true: 1} {
		files, err := generate(func(k *Kernel) {
			x := k.Ptr("x").At(0)
			a, sum := x.Load(), x.Load()
			sum.Set(sum.Add(a))
			x.Store(a.MulAdd(a, sum))
			if live {
				x.Store(sum)
			}
		})
		if got := strings.Count(string(files["avx2_amd64.s"]), "VMOVAPS"); err != nil || got != want {
			t.Errorf("with live = %v: %d copies, %v; want %d", live, got, err, want)
		}
	}
}
