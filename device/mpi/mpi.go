// Package mpi makes each process of an MPI job a [device.Replica]. It loads the system's Open MPI or MPICH when the
// program runs, so one binary, built without cgo, works alone, under mpirun and under srun.
//
//	replica, err := mpi.Start(ctx, mpi.Options{})
//	if err != nil {
//		log.Fatal(err)
//	}
//	if err := work(ctx, replica); err != nil {
//		replica.Abort(err)
//		log.Fatal(err)
//	}
//	if err := replica.Close(); err != nil {
//		log.Fatal(err)
//	}
//
// The library is the launcher's own, or the one that GRADUS_MPI_LIBRARY names. A program that imports
// this package needs glibc on Linux. The build tag nompi lifts that, and Start then refuses a job of several ranks,
// as it does on systems other than Linux and macOS on amd64 and arm64.
package mpi

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/gradus-ml/gradus/device"
	"github.com/gradus-ml/gradus/internal/dist/transport"
	"github.com/gradus-ml/gradus/internal/dist/transport/mpilink"
)

// minTimeout leaves heartbeats room to be late.
const minTimeout = time.Second

// Options configures [Start].
type Options struct {
	// Timeout is how long a rank may be silent before the job fails: at least a second, and a minute if 0.
	// Ranks send heartbeats however busy they are, so only one that is killed, paused or cut off is silent.
	// All ranks must use the same. Starting may take this long or a minute, whichever is more.
	Timeout time.Duration
	// Warn, if set, is told when the launcher has bound the ranks so that CPUs stay idle.
	Warn func(message string)
}

// Launched reports whether mpirun or srun started this process as one of several. It loads no library.
// A command typed into the shell of srun --pty is alone.
func Launched() bool { return mpilink.Detect().Launcher != "" }

// Start joins the job, and returns this process's replica, which the caller must Close or Abort.
// Unless [Launched], that is the only replica of its job and no library is loaded. MPI starts once in a process's life.
func Start(ctx context.Context, options Options) (*device.Replica, error) {
	timeout := cmp.Or(options.Timeout, transport.DefaultTimeout)
	if timeout < minTimeout {
		return nil, fmt.Errorf("an MPI job's timeout must be at least %v, not %v", minTimeout, timeout)
	}
	launch := mpilink.Detect()
	if launch.Launcher == "" {
		return (*device.Replica)(transport.Local(1, timeout)[0]), nil
	}
	endpoint, err := mpilink.Start(ctx, launch, mpilink.Options{Timeout: timeout, Warn: options.Warn})
	return (*device.Replica)(endpoint), err
}
