package standin

import (
	"encoding/binary"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gradus-ml/gradus/internal/backend/cuda/driver"
)

// rig is an open device. Its helpers panic, so that other goroutines may use them.
type rig struct {
	*Machine
	*driver.Device
}

func open(m *Machine, ordinal int) rig { return rig{m, must(driver.Open(m.API(), ordinal))} }

func (r rig) put(values any) driver.Pointer {
	pinned := must(r.AllocHost(binary.Size(values)))
	p := must(r.Alloc(must(binary.Encode(pinned, binary.LittleEndian, values))))
	return must(p, r.Upload(p, pinned))
}

func (r rig) expect(t *testing.T, p driver.Pointer, want ...float32) {
	t.Helper()
	data, got := make([]byte, 4*len(want)), make([]float32, len(want))
	err := r.Download(data, p)
	must(binary.Decode(data, binary.LittleEndian, got))
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and the error %v; want %v", got, err, want)
	}
}

func fails(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got the error %v; want one line with %q", err, phrase)
	}
}

func TestOpenGivesRemedies(t *testing.T) {
	for phrase, options := range map[string]Options{
		"install driver 525": {DriverVersion: 11080}, "finds no GPU": {Devices: -1}, "capability 7.5": {Capability: 75}, "out of memory": {Memory: 1},
	} {
		_, err := driver.Open(New(options).API(), 0)
		fails(t, err, phrase)
	}
	_, err := driver.Open(New(Options{}).API(), 1)
	fails(t, err, "no GPU 1")
	_, err = open(New(Options{NoNCCL: true}), 0).NewCommunicatorID()
	fails(t, err, "NCCL")
}

func TestEveryFailedCallIsReported(t *testing.T) {
	for n := 1; ; n++ {
		m := New(Options{})
		m.FailCall(n)
		d, err := driver.Open(m.API(), 0)
		if err == nil {
			a, b, c := driver.Operand{Data: 256, Leading: 1}, driver.Operand{Data: 512, Leading: 1}, driver.Operand{Data: 768, Leading: 1, BatchStride: 1}
			err = d.Multiply(driver.Product{M: 1, N: 1, K: 1, Batch: 2, A: a, B: b, C: c, Bias: 4})
		}
		if m.Calls() < n {
			return
		}
		fails(t, err, "planted")
	}
}

func TestMemory(t *testing.T) {
	r := open(New(Options{Memory: driver.WorkspaceBytes + 100}), 0)
	p, pinned := must(r.Alloc(4)), must(r.AllocHost(4))
	must(0, r.Upload(p, pinned))
	putFloat(pinned, 0, 7) // too early
	r.expect(t, p, 7)
	if _, err := r.Alloc(97); !errors.Is(err, driver.ErrOutOfMemory) || r.Wait() != nil || r.Waits() != 1 || r.Allocated() != 4 {
		t.Error(err, r.Waits(), r.Allocated())
	}
	fails(t, r.Upload(p, make([]byte, 4)), "not pinned")
	must(0, errors.Join(r.Clear(p, 4), r.Free(p)))
	fails(t, r.Wait(), "clearing")
}

func TestContextBelongsToThread(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	m, result := New(Options{}), make(chan status)
	open(m, 0)
	go func() { result <- m.API().MemAlloc(new(driver.Pointer), 4) }()
	fails(t, errors.New(m.message(<-result)), "no current context")
}

const store = `.version 8.0
.target sm_80
.address_size 64
.visible .entry store(.param .u64 p, .param .u32 v)
{
.reg .b64 %rd<2>;
.reg .b32 %r<2>;
ld.param.u64 %rd1, [p];
ld.param.u32 %r1, [v];
st.global.u32 [%rd1], %r1;
ret;
}`

func TestLaunch(t *testing.T) {
	r := open(New(Options{}), 0)
	f, p := must(must(r.LoadModule(store)).Function("store")), must(r.Alloc(4))
	arguments := append(binary.LittleEndian.AppendUint64(nil, uint64(p)), 0, 0, 0, 0)
	from, to := must(r.NewEvent()), must(r.NewEvent())
	putFloat(arguments, 2, 1)
	must(0, errors.Join(r.Record(from), r.Launch(f, 1, 1, arguments), r.Record(to)))
	putFloat(arguments, 2, 2)
	must(r.Elapsed(from, to))
	r.expect(t, p, 1)
	r.Spoil("store")
	must(0, r.Launch(f, 1, 1, arguments))
	r.expect(t, p, 3)
	fails(t, r.Launch(f, 1, 1, append(arguments, 0, 0, 0, 0)), "12 bytes")
	fails(t, r.Launch(f, 1, 1025, arguments), "1025 threads")
	_, err := r.LoadModule(strings.Replace(store, "ret", "frobnicate", 1))
	fails(t, err, "frobnicate")
}

func TestMultiply(t *testing.T) {
	r := open(New(Options{}), 0)
	x, c := r.put([]float32{1, 2, 3, 4, 5, 6, 7, 8}), must(r.Alloc(32))
	at := func(p driver.Pointer) driver.Operand { return driver.Operand{Data: p, Leading: 2, BatchStride: 4} }
	p := driver.Product{M: 2, N: 2, K: 2, Batch: 2, A: at(x), B: at(x), C: at(c)}
	run := func(want ...float32) {
		t.Helper()
		must(0, r.Multiply(p))
		r.expect(t, c, want...)
	}
	run(7, 10, 15, 22, 67, 78, 91, 106)
	p.Batch, p.A.Transposed, p.Bias = 1, true, x+4
	run(7, 14, 13, 28)
	p.Bias, p.Add = x+12, false // the same plan
	run(9, 16, 15, 30)
	p.A, p.B.Transposed, p.Bias, p.Add = at(x+4), true, 0, true
	run(9+14, 16+18, 15+20, 30+26)
	narrow := at(r.put([]uint16{0x3f80, 0x4000, 0x4040, 0x4080}))
	p.A, p.B, p.BFloat16, p.Add = narrow, narrow, true, false
	for p.A.BatchStride = 0; p.A.BatchStride < 1100; p.A.BatchStride++ { // more plans than are kept
		run(7, 10, 15, 22)
	}
	p.A.Leading = 1
	fails(t, r.Multiply(p), "leading dimension")
	p.A, p.C, p.Add = narrow, at(must(r.Alloc(16))), true
	must(0, r.Multiply(p))
	fails(t, r.Wait(), "cublasLtMatmul")
}

func eachRank(f func(r rig, c *driver.Communicator, rank int)) {
	m := New(Options{Devices: 2})
	id := must(open(m, 0).NewCommunicatorID())
	var ranks sync.WaitGroup
	for rank := range 2 {
		ranks.Go(func() {
			r := open(m, rank)
			f(r, must(r.NewCommunicator(id, rank, 2)), rank)
		})
	}
	ranks.Wait()
}

func TestCollectives(t *testing.T) {
	firstIsDone := make(chan struct{})
	eachRank(func(r rig, c *driver.Communicator, rank int) {
		p := r.put([]float32{1, 2, 3, float32(rank)})
		own := p + driver.Pointer(8*rank)
		must(0, errors.Join(c.ReduceScatter(p, own, 2), c.AllGather(p, own, 2), c.Reduce(p, 1, 1), c.Broadcast(p, 1, 1)))
		if rank == 0 {
			defer close(firstIsDone)
		} else {
			<-firstIsDone // Its stream must run though its host never waits.
		}
		r.expect(t, p, 4, 4, 6, 1)
		must(0, c.Close())
	})
	eachRank(func(r rig, c *driver.Communicator, rank int) {
		must(0, c.Broadcast(r.put(float32(1)), 1, rank))
		fails(t, r.Wait(), "calls differ")
	})
}
