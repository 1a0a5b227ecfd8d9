package driver

import (
	"fmt"
	"math"
	"strings"
	"unsafe"
)

// A Module is kernels that the driver has compiled for a GPU.
type Module struct {
	device *Device
	handle Handle
}

// LoadModule compiles PTX.
func (d *Device) LoadModule(ptx string) (*Module, error) {
	m, log := &Module{device: d}, make([]byte, 4096)
	err := d.call("compiling the kernels", func() Status {
		d.pinner.Pin(&log[0])
		options, values := [...]int32{JITErrorLog, JITErrorLogBytes}, JITLog{&log[0], uintptr(len(log) - 1)}
		return d.api.ModuleLoadDataEx(&m.handle, ptx, uint32(len(options)), &options[0], unsafe.Pointer(&values))
	})
	if err == nil {
		return m, nil
	}
	if log[0] != 0 {
		err = fmt.Errorf("%w: %s", err, strings.Join(strings.Fields(goString(&log[0])), " "))
	}
	return nil, err
}

// Function finds a kernel.
func (m *Module) Function(name string) (f Function, err error) {
	err = m.device.call("finding the kernel "+name, func() Status { return m.device.api.ModuleGetFunction(&f, m.handle, name) })
	return f, err
}

// Launch queues a kernel, and copies its arguments. They are laid out as its parameters, with no padding after the last.
func (d *Device) Launch(f Function, blocks, threads int, arguments []byte) error {
	if blocks < 1 || blocks > math.MaxInt32 || threads < 1 || threads > 1024 {
		return fmt.Errorf("a kernel can't have %d blocks of %d threads", blocks, threads)
	}
	return d.call("queueing a kernel", func() Status {
		var extra unsafe.Pointer
		if len(arguments) > 0 {
			d.pinner.Pin(d)
			d.pinner.Pin(&arguments[0])
			d.argumentBytes = uint64(len(arguments))
			d.extra = LaunchExtra{LaunchBuffer, &arguments[0], LaunchSize, &d.argumentBytes, LaunchEnd}
			extra = unsafe.Pointer(&d.extra)
		}
		return d.api.LaunchKernel(f, uint32(blocks), 1, 1, uint32(threads), 1, 1, 0, d.stream, nil, extra)
	})
}
