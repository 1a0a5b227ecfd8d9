// Package cuda runs models on NVIDIA's GPUs. It needs their driver and cuBLAS at run time, and no cgo.
//
//	runtime, err := tensor.NewRuntime(tensor.RuntimeOptions{Device: cuda.Device(0), MixedPrecision: true})
//
// Give that runtime to the tape and the optimizer. Model code doesn't change, and parameters move to the GPU as they are used.
package cuda

import (
	"github.com/gradus-ml/gradus/internal/backend/cuda"
	"github.com/gradus-ml/gradus/internal/backend/cuda/driver"
	"github.com/gradus-ml/gradus/internal/core/compute"
	"github.com/gradus-ml/gradus/tensor"
)

// Device names a GPU, counting from 0. tensor.NewRuntime opens it, or says why it can't.
func Device(index int) *tensor.Device {
	return (*tensor.Device)(&compute.Device{Open: cuda.Opener(driver.Load, index)})
}
