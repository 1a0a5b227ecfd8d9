package cuda

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/backend/cuda/driver"
	"github.com/gradus-ml/gradus/internal/backend/cuda/standin"
	"github.com/gradus-ml/gradus/internal/core/array"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
)

func open(api *driver.API) *Backend { return mt.Must(New(mt.Must(driver.Open(api, 0)), true)) }

func host() *cpu.Engine { return mt.Must(cpu.New(cpu.Options{Threads: 1})) }

func TestSelfCheckLaunchesEveryKernel(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector slows the interpreter tenfold")
	}
	t.Parallel()
	b := open(standin.OrReal(1))
	mt.OK(t, b.SelfCheck(host()))
	for name := range signatures() {
		if _, launched := b.functions[name]; !launched {
			t.Errorf("it didn't launch %s", name)
		}
	}
	if usage := mt.Must(b.Usage()); usage.Held != 0 {
		t.Errorf("it left %+v", usage)
	}
}

// wrongFill is a reference that disagrees with the GPU.
type wrongFill struct {
	backend.Backend
	wrongMath
}

type wrongMath struct{ backend.Math }

func (w wrongFill) Math(array.DType) backend.Math { return w.wrongMath }
func (w wrongMath) Fill(y buffer, value float64)  { w.Math.Fill(y, value*1.001) }

func TestSelfCheckRefusesAMismatch(t *testing.T) {
	h := host()
	err := open(standin.OrReal(1)).SelfCheck(wrongFill{h, wrongMath{h.Math(array.Float32)}})
	if err == nil || !strings.Contains(err.Error(), "self-check") || !strings.Contains(err.Error(), "scaling gave") {
		t.Errorf("got %v", err)
	}
}

func TestKernelsAgreeWithTheCPUAtAnySize(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	sizes := []probeSizes{{1, 1, 1}, {17, 16, 16}}
	if !testing.Short() {
		sizes = append(sizes, probeSizes{129, 64, 33}, probeSizes{3, 260, 2}, probeSizes{1 + random.IntN(70), 1 + random.IntN(70), 1 + random.IntN(70)})
	}
	if standin.RealGPU() {
		sizes = append(sizes, probeSizes{1024, 768, 64}, probeSizes{300, 5003, 128})
	}
	for _, s := range sizes {
		t.Run(fmt.Sprint(s), func(t *testing.T) {
			t.Parallel()
			b, h := open(standin.OrReal(1)), host()
			for _, p := range probes(s) {
				mt.OK(t, b.compare(p, h))
			}
		})
	}
}

func TestTheWidestBlocksAreWithinTheirKernelsBounds(t *testing.T) {
	const n = 8 * 1024
	mt.OK(t, open(standin.OrReal(1)).compare(probe{name: "a long row", run: func(r *rig) []buffer {
		x, y, dx, tally := r.floats(n), r.floats(n), r.floats(n), r.put(array.Alloc(array.Int32, backend.TallySize))
		norm, one := backend.Norm{Cols: n, Epsilon: 0.01, Stats: r.floats(backend.NormStats)}, r.ints(1, func(int) int { return 1 })
		r.Normalize(norm, y, x)
		r.NormalizeGrad(norm, dx, buffer{}, buffer{}, dx, x, false)
		r.Softmax(y, y, n, false)
		r.SoftmaxGrad(dx, x, y, n, false, true)
		r.CrossEntropy(x, x, n, backend.Targets{IDs: one, Count: one, Sum: r.put(array.Wrap([]float64{0})), Mean: r.floats(1)}, false)
		r.CountIDs(tally, r.ints(n, func(i int) int { return i }), n, -1)
		return []buffer{x, y, dx, tally}
	}}, host()))
}

func TestUnusedBuffersAreFreedThoughTheHostMakesNoGarbage(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	const each = garbageAllowance / 8
	b := open(standin.OrReal(1))
	for range 9 {
		b.Alloc(array.Float32, each/4)
	}
	for start := time.Now(); mt.Must(b.Usage()).Held > each; time.Sleep(time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatalf("it holds %+v", mt.Must(b.Usage()))
		}
	}
}

func TestViewsOfManyAxesAreCopied(t *testing.T) {
	shape := slices.Repeat([]int{2}, maxAxes+2)
	reversed := array.RowMajor(shape...)
	slices.Reverse(reversed.Strides)
	mt.OK(t, open(standin.OrReal(1)).compare(probe{name: "a copy", run: func(r *rig) []buffer {
		y, z, x := r.floats(reversed.Size()), r.floats(reversed.Size()), backend.View{Data: r.floats(reversed.Size()), Layout: reversed}
		r.on.Copy(backend.Contiguous(y, shape...), x)
		r.Combine(backend.Sub, z, x, backend.Contiguous(x.Data, shape...), false)
		return []buffer{y, z}
	}}, host()))
}

func TestFlashAttentionIgnoresLaterTokens(t *testing.T) {
	const rows, depth, changed = 70, 32, 37
	b := open(standin.OrReal(1))
	outputs := func(last float32) []float64 {
		return mt.Must(probe{run: func(r *rig) []buffer {
			x, out := backend.Heads{Data: r.floats(rows * depth), RowStride: depth}, backend.Heads{Data: r.floats(rows * depth), RowStride: depth}
			r.Fill(x.Data.From(changed*depth), float64(last))
			r.Attend(backend.Attention{Batch: 1, Heads: 1, Queries: rows, Keys: rows, Depth: depth, ValueDepth: depth, Q: x, K: x, V: x, Out: out, Scale: 1, Causal: true})
			return []buffer{out.Data}
		}}.results(b))[0]
	}
	first, second := outputs(0), outputs(1e4)
	if !slices.Equal(first[:changed*depth], second[:changed*depth]) || math.Abs(second[rows*depth-1]/1e4-1) > 0.01 {
		t.Errorf("got %v and %v", first, second)
	}
}

func TestLargeWritesArriveWhole(t *testing.T) {
	b, values := open(standin.OrReal(1)), make([]int32, stagingBytes/2+1001)
	for i := range values {
		values[i] = int32(i)
	}
	first, second := b.Alloc(array.Int32, 3), b.Alloc(array.Int32, len(values))
	array.Convert(first, array.Wrap(values[7:10]))
	array.Convert(second, array.Wrap(values))
	if !slices.Equal(array.Elements[int32](first.Host()), values[7:10]) || !slices.Equal(array.Elements[int32](second.Host()), values) {
		t.Error("the values changed on the way")
	}
}

func TestRunningOutOfMemoryLosesOnlyWhatIsWrittenLater(t *testing.T) {
	const quarter = 1 << 20 // of the memory that the workspace leaves, in floats
	b := open(standin.New(standin.Options{Memory: driver.WorkspaceBytes + 16*quarter + 4096}).API())
	m, kept, spoiled := b.Math(array.Float32), b.Alloc(array.Float32, 5), b.Alloc(array.Float32, 5)
	m.Fill(kept, 3)
	for _, n := range []int{3 * quarter, 2 * quarter, 4 * quarter} { // Each fits once the pool has let go of the others.
		b.Return(b.Borrow(array.Float32, n))
	}
	mt.OK(t, b.Wait())

	m.Fill(b.Borrow(array.Float32, 100*quarter), 1)
	m.Fill(spoiled, 1)
	if err := b.Wait(); !errors.Is(err, driver.ErrOutOfMemory) || !strings.Contains(err.Error(), "smaller batch") {
		t.Errorf("got %v", err)
	}
	read := func(from buffer) (value float64, err error) {
		defer array.CatchDeviceError(&err)
		return from.Host().At(0), nil
	}
	if value, err := read(kept); value != 3 || err != nil {
		t.Errorf("what was there before is %v, %v", value, err)
	}
	if _, err := read(spoiled); !errors.Is(err, driver.ErrOutOfMemory) {
		t.Errorf("reading what was never written gave %v", err)
	}
}
