package standin

import (
	"fmt"
	"unsafe"

	"github.com/gradus-ml/gradus/internal/backend/cuda/driver"
)

func (m *Machine) card(device int32) *card {
	require(m.started.Load(), "cuInit has not been called")
	require(device >= 0 && int(device) < len(m.cards), "there is no device %d", device)
	return m.cards[device]
}

// putString writes a C string.
func putString(dst *byte, size int, text string) {
	room := unsafe.Slice(dst, size)
	room[copy(room[:size-1], text)] = 0
}

func (m *Machine) fillDevices(api *driver.CUDA) {
	api.Init = func(flags uint32) status {
		if len(m.cards) == 0 {
			return driver.StatusNoDevice
		}
		return m.call(func() {
			require(flags == 0, "cuInit takes no flags")
			m.started.Store(true)
		})
	}
	api.DriverGetVersion = func(version *int32) status { return m.call(func() { *version = int32(m.options.DriverVersion) }) }
	api.GetErrorString = func(s status, text **byte) status {
		*text = &[]byte(m.message(s) + "\x00")[0]
		return 0
	}
	api.DeviceGetCount = func(count *int32) status { return m.call(func() { m.card(0); *count = int32(len(m.cards)) }) }
	api.DeviceGet = func(device *int32, ordinal int32) status {
		return m.call(func() { m.card(ordinal); *device = ordinal })
	}
	api.DeviceGetName = func(name *byte, size, device int32) status {
		return m.call(func() { m.card(device); putString(name, int(size), fmt.Sprint("Stand-in GPU ", device)) })
	}
	api.DeviceGetAttribute = func(value *int32, attribute, device int32) status {
		return m.call(func() {
			m.card(device)
			known, ok := map[int32]int{driver.CapabilityMajor: m.options.Capability / 10, driver.CapabilityMinor: m.options.Capability % 10}[attribute]
			require(ok, "attribute %d is unknown", attribute)
			*value = int32(known)
		})
	}
	api.PrimaryCtxRetain = func(context *handle, device int32) status {
		return m.call(func() { *context = m.card(device).context })
	}
	api.CtxSetCurrent = func(context handle) status {
		return m.call(func() { m.current.Store(thread(), find[card](m, context)) })
	}
}
