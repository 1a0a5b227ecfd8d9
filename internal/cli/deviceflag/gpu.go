package deviceflag

import (
	"fmt"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/backend/cuda"
	"github.com/gradus-ml/gradus/internal/backend/cuda/driver"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/core/compute"
	"github.com/gradus-ml/gradus/tensor"
)

// GPU is an open card. Where a method says so, nil stands for the CPU.
type GPU struct {
	backend *cuda.Backend
	choice  Choice
}

// ID returns "cuda:N", or "cpu" for nil.
func (g *GPU) ID() string {
	if g == nil {
		return "cpu"
	}
	return g.choice.String()
}

// String names the card for people.
func (g *GPU) String() string { return fmt.Sprintf("%s (%s)", g.backend.Name(), g.ID()) }

// Runtime returns a runtime on the card, or on the CPU for nil.
func (g *GPU) Runtime(options cpu.Options) (*tensor.Runtime, error) {
	var device *compute.Device
	if g != nil {
		device = &compute.Device{Open: func(_ backend.Backend, mixed bool) (backend.Backend, error) {
			if mixed {
				return g.backend, nil
			}
			return g.backend.Exact(), nil
		}}
	}
	runtime, err := compute.Open(options, device)
	return (*tensor.Runtime)(runtime), err
}

// Room returns the bytes that this program can have on the card. Like a forecast, it includes cuBLAS's workspace.
func (g *GPU) Room() (int64, error) {
	usage, err := g.backend.Usage()
	return usage.Free + usage.Held + driver.WorkspaceBytes, err
}

// CheckMemory refuses work that needs more bytes than the card has free, or the host for nil.
// Beside a card the host needs onHost, as for weights on their way there. smaller says how to need less.
func (g *GPU) CheckMemory(what string, bytes, onHost float64, smaller string) error {
	if g == nil {
		return cli.CheckMemory(what, bytes, smaller)
	}
	room, err := g.Room()
	if err != nil {
		return err
	}
	if bytes += driver.WorkspaceBytes; bytes > float64(room) {
		return fmt.Errorf("%s needs %s of memory, and %v has %s free: end other programs on it, or %s",
			what, cli.FormatSize(int64(min(bytes, 1<<62))), g, cli.FormatSize(room), smaller)
	}
	return cli.CheckMemory(what, onHost, smaller)
}
