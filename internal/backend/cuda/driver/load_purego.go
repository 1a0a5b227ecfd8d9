//go:build !nompi && !android && linux && (amd64 || arm64)

package driver

import (
	"fmt"
	"reflect"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

// Load finds the driver, a GPU and cuBLASLt, once for the process.
func Load() (*API, error) { return loaded() }

var loaded = sync.OnceValues(func() (*API, error) {
	api := &API{}
	// WSL keeps the driver in a folder of its own.
	library, err := open([]string{"libcuda.so.1"}, []string{"/usr/lib/wsl/lib"}, &api.CUDA)
	if err != nil {
		return nil, fmt.Errorf("no NVIDIA driver (%w); install driver 525 or later, or start the container with --gpus all, or use the CPU", err)
	}
	api.bindLaunches(library)
	if _, err := Count(api); err != nil {
		return nil, err
	}
	var version int32
	api.DriverGetVersion(&version)
	names := []string{"libcublasLt.so.13", "libcublasLt.so.12"}
	if version < 13000 {
		names = names[1:]
	}
	if _, err := open(names, folders(), &api.BLAS); err != nil {
		return nil, fmt.Errorf("no cuBLAS (%w); run pip install nvidia-cublas-cu12, or add its folder to LD_LIBRARY_PATH", err)
	}
	api.LoadNCCL = sync.OnceValues(func() (*NCCL, error) {
		nccl := &NCCL{}
		if _, err := open([]string{"libnccl.so.2"}, folders(), nccl); err != nil {
			return nil, fmt.Errorf("several GPUs need NCCL (%w); run pip install nvidia-nccl-cu12, or add its folder to LD_LIBRARY_PATH", err)
		}
		return nccl, nil
	})
	return api, nil
})

// open fills a table from the first library that loads. The loader's own path comes before the folders.
func open(names, folders []string, table any) (library uintptr, err error) {
	for _, path := range candidates(names, folders) {
		// A fault in a file that is there says more than the absence of another, so the last error is kept.
		if library, err = purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL); err == nil {
			if err = bind(library, table); err == nil {
				break
			}
		}
	}
	return library, err
}

func bind(library uintptr, table any) error {
	for field, value := range reflect.ValueOf(table).Elem().Fields() {
		address, err := purego.Dlsym(library, field.Tag.Get("c"))
		if err != nil {
			return err
		}
		purego.RegisterFunc(value.Addr().Interface(), address)
	}
	return nil
}

// bindLaunches spares the two calls of every launch purego's reflection.
func (c *CUDA) bindLaunches(library uintptr) {
	setCurrent, _ := purego.Dlsym(library, "cuCtxSetCurrent")
	c.CtxSetCurrent = func(context Handle) Status {
		status, _, _ := purego.SyscallN(setCurrent, uintptr(context))
		return Status(status)
	}
	launch, _ := purego.Dlsym(library, "cuLaunchKernel")
	c.LaunchKernel = func(f Function, gridX, gridY, gridZ, blockX, blockY, blockZ, shared uint32, stream Handle, parameters, extra unsafe.Pointer) Status {
		status, _, _ := purego.SyscallN(launch, uintptr(f), uintptr(gridX), uintptr(gridY), uintptr(gridZ),
			uintptr(blockX), uintptr(blockY), uintptr(blockZ), uintptr(shared), uintptr(stream), uintptr(parameters), uintptr(extra))
		return Status(status)
	}
}
