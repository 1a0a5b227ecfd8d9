// Package transporttest runs one test suite on both transports: on goroutines under go test, and on the ranks of the
// job when mpirun starts the test binary.
package transporttest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/gradus-ml/gradus/internal/dist/transport"
	"github.com/gradus-ml/gradus/internal/dist/transport/mpilink"
)

// world is this process's rank, or nil when it is alone.
var world *transport.Endpoint

// Main is the body of a TestMain.
func Main(m *testing.M) {
	launch := mpilink.Detect()
	if launch.Launcher == "" {
		os.Exit(m.Run())
	}
	// Small parts make tests of modest size cut their messages.
	var err error
	world, err = mpilink.Start(context.Background(), launch, mpilink.Options{Timeout: transport.DefaultTimeout, MaxPart: 1 << 18})
	if err == nil {
		if m.Run() != 0 {
			_ = world.Fail(errors.New("tests failed"))
		}
		err = world.Close()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// Sizes returns the job sizes to test: those given, or the MPI job's alone.
func Sizes(sizes ...int) []int {
	if world != nil {
		return []int{world.Config().Size}
	}
	return sizes
}

// Run calls fn on each of n replicas and returns the job's failure. It uses the MPI job if that has n ranks, and
// otherwise goroutines. As there is only one MPI job, fn must be meant to succeed.
func Run(n int, fn func(*transport.Endpoint) error) error {
	if world == nil || world.Config().Size != n {
		return Each(transport.Local(n, time.Minute), fn)
	}
	if err := fn(world); err != nil {
		return world.Fail(err)
	}
	return nil
}

// Each calls fn on every endpoint concurrently, closes them, and returns the failure that the first one saw.
func Each(endpoints []*transport.Endpoint, fn func(*transport.Endpoint) error) error {
	var group sync.WaitGroup
	for _, e := range endpoints {
		group.Go(func() {
			if err := fn(e); err != nil {
				_ = e.Fail(err)
			}
			_ = e.Close()
		})
	}
	group.Wait()
	return endpoints[0].Err()
}
