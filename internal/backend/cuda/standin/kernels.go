package standin

import (
	"bytes"
	"cmp"
	"math"
	"sync"
	"unsafe"

	"github.com/gradus-ml/gradus/internal/backend/cuda/driver"
	"github.com/gradus-ml/gradus/internal/backend/cuda/ptx"
)

// The limits of sm_80.
const mostThreads, mostSharedBytes, mostParameterBytes = 1024, 48 << 10, 4096

// parsed holds a func that returns the module, for each text that the process has loaded.
var parsed sync.Map

func parse(text string) (*ptx.Module, error) {
	once, _ := parsed.LoadOrStore(text, sync.OnceValues(func() (*ptx.Module, error) { return ptx.Parse(text) }))
	return once.(func() (*ptx.Module, error))()
}

type module struct {
	*ptx.Module
	card *card
}

type function struct {
	*ptx.Kernel
	card *card
	name string
}

func (m *Machine) fillKernels(api *driver.CUDA) {
	api.ModuleLoadDataEx = func(h *handle, text string, n uint32, options *int32, values unsafe.Pointer) status {
		return m.onCard(func(c *card) {
			require(n == 2 && [2]int32(unsafe.Slice(options, n)) == [2]int32{driver.JITErrorLog, driver.JITErrorLogBytes}, "unknown options")
			loaded, err := parse(text)
			if log := (*driver.JITLog)(values); err != nil {
				putString(log.Text, int(log.Bytes), err.Error())
			}
			require(err == nil, "the PTX did not compile")
			*h = m.keep(&module{loaded, c})
		})
	}
	api.ModuleGetFunction = func(f *driver.Function, h handle, name string) status {
		return m.onCard(func(c *card) {
			in := find[module](m, h)
			require(in.card == c, "the module is not of the current context")
			kernel := in.Kernel(name)
			require(kernel != nil, "the module has no such kernel")
			*f = driver.Function(m.keep(&function{kernel, c, name}))
		})
	}
	api.LaunchKernel = func(h driver.Function, blocks, gridY, gridZ, threads, blockY, blockZ, shared uint32, on handle, parameters, extra unsafe.Pointer) status {
		return m.onStream(on, func(s *stream) {
			f, arguments := find[function](m, h), argumentsOf((*driver.LaunchExtra)(extra))
			require(f.card == s.card, "%s is not of the current context", f.name)
			require(gridY == 1 && gridZ == 1 && blockY == 1 && blockZ == 1 && shared == 0 && parameters == nil, "this kind of launch is unknown")
			require(blocks >= 1 && blocks <= math.MaxInt32 && threads >= 1 && int(threads) <= min(cmp.Or(f.MaxThreads(), mostThreads), mostThreads),
				"%s can't have %d blocks of %d threads", f.name, blocks, threads)
			require(f.SharedBytes() <= mostSharedBytes, "%s has too much shared memory", f.name)
			require(len(arguments) == f.ParameterBytes() && len(arguments) <= mostParameterBytes,
				"%s takes %d bytes of arguments, not %d", f.name, f.ParameterBytes(), len(arguments))
			m.launches.Add(1)
			s.queue(f.name, m.spoilable(s.card, f.name, func() { must(0, f.Run(s.memory, int(blocks), int(threads), arguments)) }))
		})
	}
}

func argumentsOf(extra *driver.LaunchExtra) []byte {
	if extra == nil {
		return nil
	}
	require(extra.BufferKey == driver.LaunchBuffer && extra.SizeKey == driver.LaunchSize && extra.End == driver.LaunchEnd, "unknown keys")
	return bytes.Clone(unsafe.Slice(extra.Buffer, *extra.Size))
}
