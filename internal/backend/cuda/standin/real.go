package standin

import (
	"os"
	"sync"

	"github.com/gradus-ml/gradus/internal/backend/cuda/driver"
)

// RealGPU reports whether the tests were asked to use NVIDIA's driver, as scripts/check-gpu does.
func RealGPU() bool { return os.Getenv("GRADUS_TEST_GPU") != "" }

// OrReal returns a stand-in for that many GPUs or, under [RealGPU], the real driver.
func OrReal(devices int) *driver.API {
	if !RealGPU() {
		return New(Options{Devices: devices}).API()
	}
	api, err := loadDriver()
	if err != nil {
		panic(err)
	}
	return api
}

var loadDriver = sync.OnceValues(driver.Load)
