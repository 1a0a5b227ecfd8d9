package simd

import (
	"math"
	"os"
	"reflect"
	"strings"
	"testing"
)

// A check that runs under an emulator sets GRADUS_EXPECT_KERNEL, so that it can't pass on the portable loops alone.
func TestSelectTakesTheBest(t *testing.T) {
	want := os.Getenv("GRADUS_EXPECT_KERNEL")
	if want == "" {
		want = Supported()[0]
	}
	set, err := Select("")
	if err != nil || set.Name != want || set.Warning != "" {
		t.Fatalf("Select gave %+v, %v; want %s", set, err, want)
	}
}

func TestSelectRefuses(t *testing.T) {
	list := []candidate{{name: AVX2}, {name: Portable}}
	for name, want := range map[string]string{
		"sse":  `unknown kernel set "sse": choose avx2 or portable`,
		AVX512: "this processor can't run the avx512 kernel set: choose avx2 or portable",
	} {
		if _, err := selectFrom(list, name); err == nil || err.Error() != want {
			t.Errorf("selecting %s: got %v, want %s", name, err, want)
		}
	}
}

func TestFailedSelfCheckFallsBack(t *testing.T) {
	broken := portableLoops[float32]()
	broken.mul = broken.add
	list := []candidate{{name: AVX512, check: func() error { return selfCheck(broken) }}, {name: AVX2}, {name: Portable}}
	for _, name := range []string{"", AVX512} {
		set, err := selectFrom(list, name)
		if err != nil || set.Name != AVX2 {
			t.Fatalf("got %+v, %v; want avx2", set, err)
		}
		for _, part := range []string{"avx512 kernels failed", "Mul gave", "using avx2"} {
			if !strings.Contains(set.Warning, part) {
				t.Errorf("the warning %q lacks %q", set.Warning, part)
			}
		}
	}
	if set, _ := selectFrom(list, AVX2); set.Warning != "" {
		t.Errorf("asking for avx2 warned %q", set.Warning)
	}
}

func TestSelfCheckPassesEverySet(t *testing.T) {
	for _, set := range testedSets(t) {
		if err := selfCheck(set.Loops); err != nil {
			t.Errorf("%s: %v", set.Name, err)
		}
	}
}

// With any one kernel turned into a function that does nothing, the self-check fails.
func TestSelfCheckCoversEveryKernel(t *testing.T) {
	loops := portableLoops[float32]()
	loops.transposeLines = loops.transposeBlocks
	var visit func(name string, v reflect.Value)
	visit = func(name string, v reflect.Value) {
		if v.Kind() == reflect.Array {
			for i := range v.Len() {
				visit(name, v.Index(i))
			}
			return
		}
		if v.IsNil() || name == "peak" {
			return
		}
		field := reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Elem()
		defer field.Set(reflect.ValueOf(field.Interface()))
		field.Set(reflect.MakeFunc(v.Type(), func([]reflect.Value) []reflect.Value {
			return []reflect.Value{reflect.ValueOf(float32(0))}[:v.Type().NumOut()]
		}))
		if selfCheck(loops) == nil {
			t.Errorf("the self-check misses a broken %s", name)
		}
	}
	for field, v := range reflect.ValueOf(&loops.kernels).Elem().Fields() {
		visit(field.Name, v)
	}
	loops.fill = nil
	if selfCheck(loops) == nil {
		t.Error("the self-check misses a kernel that panics")
	}
}

// The table is empty, so a call that got past its checks would fail in another way.
func TestLengthsAreCheckedFirst(t *testing.T) {
	l := &Loops[float32]{Tile: Tile{Rows: 6, Cols: 16}}
	x, short, one := make([]float32, 64), make([]float32, 63), make([]float32, 1)
	block, norm := Block{Rows: 4, Cols: 16, Stride: 16}, Norm[float32]{Cols: 16, Stats: x[:4*NormStats]}
	product := func(change func(*Product[float32])) func() {
		p := Product[float32]{Rows: 4, Cols: 16, Depth: 4, C: x, CStride: 16, A: x[:16], ARowStride: 4, ADepthStride: 1, B: x, BDepthStride: 16}
		change(&p)
		return func() { l.Multiply(&p) }
	}
	for i, call := range []func(){
		func() { l.Map(Exp, x, short) }, func() { l.MapGrad(Exp, x, x, short, false) },
		func() { l.Add(x, short, x) }, func() { l.Sub(x, x, short) }, func() { l.Mul(short, x, x) },
		func() { l.Div(x, x, short) }, func() { l.MulAdd(x, short, x) }, func() { l.Dot(x, short) },
		func() { l.Scale(x, short, 1) }, func() { l.Axpy(x, short, 1) }, func() { l.Shift(x, short, 1) },
		func() { l.Sine(x, short, 0) }, func() { l.Pow(x, short, 3, 1) },
		func() { l.Clamp(x, short, 0, 1) }, func() { l.ClampGrad(x, x, short, 0, 1) },
		func() { l.Drop(x, short, Mask{}, false) }, func() { l.ExpSum(x, short, 1, 0) },
		func() { l.StepAdamW(AdamW{}, x, short, x, x) }, func() { l.StepAdamW(AdamW{}, x, x, x, short) },
		func() { l.SoftmaxRows(block, x, short, nil, 1) }, func() { l.SoftmaxRows(block, x, x, one, 1) },
		func() { l.SoftmaxRows(Block{Rows: 2, Cols: 1, Stride: -1}, x, x, nil, 1) },
		func() { l.ExpRows(block, x, x, nil, 1) }, func() { l.SoftmaxGradRows(block, x, x, short, nil, 1, false) },
		func() { l.SoftmaxGradRows(block, x, x, x, one, 1, false) },
		func() { l.NormRows(norm, short, short) }, func() { l.NormRows(Norm[float32]{Cols: 16, Gain: one}, x, x) },
		func() { l.NormRows(Norm[float32]{Cols: -1}, x, x) }, func() { l.NormRows(Norm[float32]{}, x, x) },
		func() { l.NormGradRows(Norm[float32]{Cols: 16}, x, nil, nil, x, x, false) },
		func() { l.NormGradRows(norm, short, nil, nil, x, x, false) }, func() { l.NormGradRows(norm, x, one, nil, x, x, false) },
		func() { l.NormGradRows(norm, x, nil, one, x, x, false) }, func() { l.NormGradRows(norm, x, nil, nil, short, x, false) },
		func() { l.DotRows(x[:4], short, 16, x[:16], false) }, func() { l.AxpyRows(x[:16], short, 16, x[:4]) },
		func() { l.AddRows(x[:16], short, 16, 4) }, func() { l.AddRows(one, x, math.MaxInt/2+1, 5) },
		func() { l.Transpose(short, 8, x, 8, 8, 8) }, func() { l.Transpose(x, 8, short, 8, 8, 8) },
		func() { l.PackB(short, x, 4, 16, 16, 1) }, func() { l.PackB(x, short, 4, 16, 16, 1) },
		func() { l.PackA(x[:23], x, 1, 4, 1, 1) }, func() { l.PackA(x, x, 6, -1, 1, 1) },
		product(func(p *Product[float32]) { p.C = short }), product(func(p *Product[float32]) { p.A = x[:15] }),
		product(func(p *Product[float32]) { p.B, p.Cols = short, 1 }), product(func(p *Product[float32]) { p.Bias = one }),
		product(func(p *Product[float32]) { p.Depth = -1 }), product(func(p *Product[float32]) { p.BDepthStride = -16 }),
		product(func(p *Product[float32]) { p.ARowStride = math.MinInt }),
	} {
		func() {
			defer func() {
				if text, _ := recover().(string); !strings.HasPrefix(text, "simd: ") {
					t.Errorf("call %d was not refused", i)
				}
			}()
			call()
		}()
	}
}
