package driver

import (
	"errors"
	"fmt"
	"unsafe"
)

// ErrOutOfMemory is in the error of a call that found no room.
var ErrOutOfMemory = errors.New("out of memory")

const (
	leastVersion    = 12000 // of CUDA, for the kernels' PTX
	leastCapability = 8
)

// check turns the driver's status into an error.
func (c *CUDA) check(doing string, status Status) error {
	switch status {
	case 0:
		return nil
	case StatusOutOfMemory:
		return fmt.Errorf("%s: %w", doing, ErrOutOfMemory)
	}
	var text *byte
	if c.GetErrorString(status, &text) != 0 || text == nil {
		return fmt.Errorf("%s: CUDA error %d", doing, status)
	}
	return fmt.Errorf("%s: %s (CUDA error %d)", doing, goString(text), status)
}

func goString(text *byte) string {
	n := 0
	for *(*byte)(unsafe.Add(unsafe.Pointer(text), n)) != 0 {
		n++
	}
	return string(unsafe.Slice(text, n))
}

// Count returns the number of GPUs. It is an error if there are none, or if the driver is too old.
func Count(api *API) (int, error) {
	var version, count int32
	if err := api.check("asking for the driver's version", api.DriverGetVersion(&version)); err != nil {
		return 0, err
	}
	if version < leastVersion {
		return 0, fmt.Errorf("the NVIDIA driver is for CUDA %d.%d, and CUDA 12 is needed; install driver 525 or later", version/1000, version%1000/10)
	}
	status := api.Init(0)
	if status == 0 {
		status = api.DeviceGetCount(&count)
	}
	if status == StatusNoDevice || status == 0 && count == 0 {
		return 0, errors.New("the NVIDIA driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES, and start a container with --gpus all")
	}
	if err := api.check("starting the NVIDIA driver", status); err != nil {
		return 0, fmt.Errorf("%w; check that nvidia-smi works, and reboot if the driver was just updated", err)
	}
	return int(count), nil
}

// Open makes a stream on a GPU, and allocates [WorkspaceBytes] there. Both last as long as the process.
func Open(api *API, ordinal int) (*Device, error) {
	count, err := Count(api)
	if err != nil {
		return nil, err
	}
	if ordinal < 0 || ordinal >= count {
		return nil, fmt.Errorf("there is no GPU %d: the driver finds %d, numbered from 0; choose one of those, or check CUDA_VISIBLE_DEVICES", ordinal, count)
	}
	var card, major, minor int32
	var name [256]byte
	if err := api.check("asking about the GPU", inTurn(
		func() Status { return api.DeviceGet(&card, int32(ordinal)) },
		func() Status { return api.DeviceGetName(&name[0], int32(len(name)-1), card) },
		func() Status { return api.DeviceGetAttribute(&major, CapabilityMajor, card) },
		func() Status { return api.DeviceGetAttribute(&minor, CapabilityMinor, card) },
	)); err != nil {
		return nil, err
	}
	d := &Device{Name: goString(&name[0]), Ordinal: ordinal, api: api, plans: map[Product]*plan{}}
	if major < leastCapability {
		return nil, fmt.Errorf("%s has compute capability %d.%d, and 8.0 is needed; use an A100, an RTX 30 or a later card, or the CPU", d.Name, major, minor)
	}
	if err := d.start(card); err != nil {
		return nil, fmt.Errorf("%s: %w; see with nvidia-smi whether other programs hold it", d.Name, err)
	}
	return d, nil
}

func (d *Device) start(card int32) error {
	if err := d.api.check("making a context", d.api.PrimaryCtxRetain(&d.context, card)); err != nil {
		return err
	}
	err := d.inContext(func() error {
		if err := d.api.check("making a stream", d.api.StreamCreate(&d.stream, StreamNonBlocking)); err != nil {
			return err
		}
		return d.checkBLAS("starting cuBLAS", d.api.LtCreate(&d.blas))
	})
	if err == nil {
		d.workspace, err = d.Alloc(WorkspaceBytes)
	}
	return err
}

// inTurn stops at the first call that fails.
func inTurn(calls ...func() Status) Status {
	for _, call := range calls {
		if status := call(); status != 0 {
			return status
		}
	}
	return 0
}
