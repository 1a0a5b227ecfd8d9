package gates

import (
	"fmt"
	"math"
	"runtime"
	"testing"

	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd/interpret"
)

func selectSet(t *testing.T, name string) *simd.Set {
	t.Helper()
	set, err := simd.Select(name)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

// everyTable returns the kernels of each set that runs here, and on amd64 those of AVX-512 in the
// interpreter, which also checks every access.
func everyTable(t *testing.T) map[string]kernels[float32] {
	t.Helper()
	tables := map[string]kernels[float32]{}
	for _, name := range simd.Supported() {
		tables[name] = singleKernels(name)
	}
	if runtime.GOARCH == "amd64" {
		for _, name := range []string{simd.AVX2, simd.AVX512} {
			k := singleKernels(name)
			if err := interpret.Replace(&k, name+"_amd64.s"); err != nil {
				t.Fatal(err)
			}
			tables[name+" interpreted"] = k
		}
	}
	return tables
}

// Package gru's tests hold the float64 path to finite differences.
func TestEveryTableMatchesFloat64AtEveryTail(t *testing.T) {
	portable := selectSet(t, simd.Portable)
	for name, k := range everyTable(t) {
		for width := 1; width <= 50; width++ {
			if testing.Short() && width%7 != 1 {
				continue
			}
			for _, config := range []Config{{width, true, Sigmoid, Tanh}, {width, false, Sigmoid, Tanh}, {width, false, HardSigmoid, Softmax}} {
				got := probe(newCell(config, &portable.Loops, k))
				for i, want := range probe(New[float64](config, portable)) {
					if !(math.Abs(float64(got[i])-want) <= 1e-5*(1+math.Abs(want))) {
						t.Fatalf("%s, %+v: value %d is %v, want %v", name, config, i, got[i], want)
					}
				}
			}
		}
	}
}

func TestSelfCheckFindsEachBrokenKernel(t *testing.T) {
	for name, good := range everyTable(t) {
		if good.blend == nil {
			continue
		}
		if err := selfCheck(good); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		for i, spoil := range []func(*kernels[float32]){
			func(k *kernels[float32]) { k.blend = func(_, _, _, _, _, _ []float32, _ float32) {} },
			func(k *kernels[float32]) {
				k.blendGrad = func(carry, c, z, h []float32, keep float32) float32 { return -good.blendGrad(carry, c, z, h, keep) }
			},
			func(k *kernels[float32]) {
				k.resetGrad = func(dv, r, m, v []float32, _ bool) { good.resetGrad(dv, r, m, v, false) }
			},
			func(k *kernels[float32]) { k.hardSigmoid = func(y, p []float32) { copy(y, p) } },
			func(k *kernels[float32]) { k.hardSigmoidGrad = func(dp, dy, _ []float32) { copy(dp, dy) } },
		} {
			bad := good
			spoil(&bad)
			if selfCheck(bad) == nil {
				t.Errorf("%s: fault %d went unnoticed", name, i)
			}
		}
	}
}

func TestNaNComesThrough(t *testing.T) {
	for _, name := range simd.Supported() {
		for _, f := range []Activation{Sigmoid, HardSigmoid} {
			shared := New[float32](Config{1, true, f, Tanh}, selectSet(t, name))
			cell := shared.WithScratch(make([]float32, ScratchSlots))
			for slot := range Slots {
				row, next := make([]float32, Slots), []float32{0}
				row[slot] = float32(math.NaN())
				cell.Blend(next, row, []float32{0.5}, 1)
				if !math.IsNaN(float64(next[0])) {
					t.Errorf("%s: NaN in slot %d gave %v", name, slot, next[0])
				}
			}
		}
	}
}

func TestWrongLengthPanicsBeforeAssembly(t *testing.T) {
	defer func() {
		if got := fmt.Sprint(recover()); got != "gates: a row or a vector doesn't have the width 8" {
			t.Errorf("got %s", got)
		}
	}()
	cell := New[float32](Config{8, true, Sigmoid, Tanh}, selectSet(t, ""))
	cell.Blend(make([]float32, 8), make([]float32, 32), make([]float32, 7), 1)
}
