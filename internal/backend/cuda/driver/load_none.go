//go:build nompi || android || !linux || !(amd64 || arm64)

package driver

import (
	"fmt"
	"runtime"
)

// Load fails, as this build can't load NVIDIA's libraries. The nompi tag asks for a static program, which loads none.
func Load() (*API, error) {
	return nil, fmt.Errorf("this %s/%s build has no CUDA support; use one for Linux on amd64 or arm64, made without the nompi tag, or use the CPU",
		runtime.GOOS, runtime.GOARCH)
}
