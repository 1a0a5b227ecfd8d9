// Package standin stands in for NVIDIA's driver, cuBLASLt and NCCL in tests. No command may import it.
//
// It is stricter than they are: it runs queued work as late as it may, and refuses what they leave undefined.
// Kernels run in package ptx.
package standin

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/gradus-ml/gradus/internal/backend/cuda/driver"
	"github.com/gradus-ml/gradus/internal/backend/cuda/ptx"
)

type (
	status = driver.Status
	handle = driver.Handle
)

// Options describe a machine. The zero value has one card of today.
type Options struct {
	Devices       int   // 1 by default, and none if negative
	Memory        int64 // of each, 16 GiB by default; an open Device takes driver.WorkspaceBytes of it
	Capability    int   // 80 for sm_80, the default
	DriverVersion int   // 12000 for CUDA 12.0, the default
	NoNCCL        bool
}

// A Machine is some GPUs with their libraries.
type Machine struct {
	options Options
	cards   []*card

	started                                  atomic.Bool
	waits, launches, products, calls, failAt atomic.Int64
	allocated, handles                       atomic.Int64
	objects                                  sync.Map // by handle
	current                                  sync.Map // each thread's card
	messages                                 sync.Map // by status
	spoiled                                  sync.Map // by a kernel's name
}

// A card is also its primary context.
type card struct {
	mu          sync.Mutex // guards it, and its streams and events
	idle        sync.Cond  // a stream has finished a job
	context     handle
	memory      *ptx.Memory
	allocations map[driver.Pointer]allocation
	used        int64
	pinned      [][]byte
	workspaces  int // that cuBLAS's handles have yet to get
}

// New returns a machine. It needs no closing.
func New(options Options) *Machine {
	options.Memory, options.Capability = cmp.Or(options.Memory, 16<<30), cmp.Or(options.Capability, 80)
	options.DriverVersion = cmp.Or(options.DriverVersion, 12000)
	m := &Machine{options: options}
	for range cmp.Or(options.Devices, 1) {
		c := &card{memory: ptx.NewMemory(), allocations: map[driver.Pointer]allocation{}}
		c.idle.L, c.context = &c.mu, m.keep(c)
		m.cards = append(m.cards, c)
	}
	return m
}

// API returns the machine's functions, in a new table.
func (m *Machine) API() *driver.API {
	api := &driver.API{BLAS: m.blas(), LoadNCCL: func() (*driver.NCCL, error) {
		if m.options.NoNCCL {
			return nil, errors.New("several GPUs need NCCL, and the stand-in has none")
		}
		return m.nccl(), nil
	}}
	m.fillDevices(&api.CUDA)
	m.fillMemory(&api.CUDA)
	m.fillStreams(&api.CUDA)
	m.fillKernels(&api.CUDA)
	return api
}

// Waits counts the times that the host waited while work was pending.
func (m *Machine) Waits() int { return int(m.waits.Load()) }

// Launches counts the kernels queued, without the products.
func (m *Machine) Launches() int { return int(m.launches.Load()) }

// Products counts the products queued.
func (m *Machine) Products() int { return int(m.products.Load()) }

// Allocated returns the bytes that are allocated now on all cards, without cuBLAS's workspaces.
func (m *Machine) Allocated() int64 { return m.allocated.Load() }

// Calls counts the calls that FailCall can fail.
func (m *Machine) Calls() int { return int(m.calls.Load()) }

// FailCall makes the nth call from now fail, counting from 1. Later ones work again.
func (m *Machine) FailCall(n int) { m.failAt.Store(m.calls.Load() + int64(n)) }

// Spoil makes every word wrong that later launches of a kernel change. The name "cublasLtMatmul" does so for products.
func (m *Machine) Spoil(kernel string) { m.spoiled.Store(kernel, true) }

func (m *Machine) keep(object any) handle {
	h := handle(m.handles.Add(1))
	m.objects.Store(h, object)
	return h
}

// A refusal ends a call, or a queued job, by a panic that they recover.
type refusal struct{ error }

func require(ok bool, format string, values ...any) {
	if !ok {
		panic(refusal{fmt.Errorf(format, values...)})
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(refusal{err})
	}
	return value
}

func attempt(f func()) (err error) {
	defer func() {
		if r := recover(); r != nil {
			refused, ok := r.(refusal)
			if !ok {
				panic(r)
			}
			err = refused.error
		}
	}()
	f()
	return nil
}

func find[T any, H ~uintptr](m *Machine, h H) *T {
	object, _ := m.objects.Load(handle(h))
	found, ok := object.(*T)
	require(ok, "handle %d is not a live %T", h, found)
	return found
}

// call gives each refusal a status of its own, so that its text reaches the caller.
func (m *Machine) call(f func()) status {
	err := attempt(func() {
		require(m.calls.Add(1) != m.failAt.Load(), "a planted failure")
		f()
	})
	switch {
	case err == nil:
		return 0
	case errors.Is(err, driver.ErrOutOfMemory):
		return driver.StatusOutOfMemory
	}
	s := status(10000 + m.handles.Add(1))
	m.messages.Store(s, err.Error())
	return s
}

func (m *Machine) message(s status) string {
	text, _ := m.messages.Load(s)
	return fmt.Sprint(cmp.Or(text, any("an unknown error")))
}

// onCard is a call that needs a current context.
func (m *Machine) onCard(f func(*card)) status {
	return m.call(func() {
		current, ok := m.current.Load(thread())
		require(ok, "this thread has no current context")
		c := current.(*card)
		c.mu.Lock()
		defer c.mu.Unlock()
		f(c)
	})
}
