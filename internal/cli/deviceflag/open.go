package deviceflag

import (
	"context"

	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/backend/cuda"
	"github.com/gradus-ml/gradus/internal/backend/cuda/driver"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/tensor"
)

type loader = func() (*driver.API, error)

type loaderKey struct{}

// WithDriver is for tests: a command that runs in the context calls load in place of NVIDIA's libraries.
func WithDriver(ctx context.Context, load loader) context.Context {
	return context.WithValue(ctx, loaderKey{}, load)
}

func loaderOf(ctx context.Context) loader {
	if load, ok := ctx.Value(loaderKey{}).(loader); ok {
		return load
	}
	return driver.Load
}

// Count returns the number of GPUs that the process sees.
func Count(ctx context.Context) (int, error) {
	api, err := loaderOf(ctx)()
	if err != nil {
		return 0, err
	}
	return driver.Count(api)
}

// CheckNCCL says if replicas on GPUs would have no way to talk.
func CheckNCCL(ctx context.Context) error {
	api, err := loaderOf(ctx)()
	if err == nil {
		_, err = api.LoadNCCL()
	}
	return err
}

// Open opens and checks the GPU, or returns nil for the CPU. Only if mixed can its runtimes have mixed precision.
func (c *Choice) Open(ctx context.Context, mixed bool) (*GPU, error) {
	if !c.CUDA {
		return nil, nil
	}
	host, err := cpu.New(cpu.Options{Threads: 1, Warn: func(string) {}})
	if err != nil {
		return nil, err
	}
	b, err := cuda.Opener(loaderOf(ctx), c.Index)(host, mixed)
	if err != nil {
		return nil, err
	}
	return &GPU{b.(*cuda.Backend), *c}, nil
}

// Runtime is [cli.Env.Runtime] on the chosen device.
func (c *Choice) Runtime(ctx context.Context, env *cli.Env, mixed bool) (*tensor.Runtime, *GPU, error) {
	gpu, err := c.Open(ctx, mixed)
	if err != nil {
		return nil, nil, err
	}
	runtime, err := gpu.Runtime(cpu.Options{Threads: env.Threads, Mixed: mixed, Warn: env.Warn})
	return runtime, gpu, err
}
