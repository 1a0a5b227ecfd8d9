//go:build unix

// Faultjob is an MPI job in which rank 1 misbehaves as its argument says. .ci/checks/mpi.sh runs it.
// A rank prints "as expected" when its job has ended as it should, and exits with 1 if that was a failure.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/gradus-ml/gradus/device"
	"github.com/gradus-ml/gradus/device/mpi"
	"github.com/gradus-ml/gradus/internal/dist/transport"
	"github.com/gradus-ml/gradus/internal/dist/transport/transporttest"
)

func main() {
	faults := append(transporttest.Faults(),
		transporttest.Fault{Name: "killed", Want: "replica 1", Run: sendsItself(syscall.SIGKILL)},
		transporttest.Fault{Name: "paused", Want: "replica 1 is not answering", Run: sendsItself(syscall.SIGSTOP)},
		transporttest.Fault{Name: "signals", Run: keepsItsSignals},
		transporttest.Fault{Name: "outlives", Run: func(*transport.Endpoint) error { return nil }})
	i := slices.IndexFunc(faults, func(f transporttest.Fault) bool { return f.Name == os.Args[len(os.Args)-1] })
	if i < 0 {
		log.Fatal("unknown fault")
	}
	// As the commands do, ask for signals before MPI starts.
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	replica, err := mpi.Start(context.Background(), mpi.Options{Timeout: 4 * time.Second, Warn: func(text string) { log.Print(text) }})
	if err != nil {
		log.Fatal(err)
	}
	err = run(replica, faults[i])
	if err := faults[i].Check(err); err != nil {
		log.Fatal("not as it should be: ", err)
	}
	if faults[i].Name == "outlives" {
		// The others exit at once, and the launcher must not take that for a crash. Only the survivor reports.
		if (*transport.Endpoint)(replica).Config().Rank != 1 {
			return
		}
		time.Sleep(time.Second)
		if err := keepsItsSignals(nil); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println("as expected:", err)
	if err != nil {
		os.Exit(1)
	}
}

func run(replica *device.Replica, fault transporttest.Fault) error {
	if err := fault.Run((*transport.Endpoint)(replica)); err != nil {
		replica.Abort(err)
	}
	return replica.Close()
}

func sendsItself(signal syscall.Signal) func(*transport.Endpoint) error {
	return func(e *transport.Endpoint) (err error) {
		for round := 0; err == nil; round++ {
			if round == 3 && e.Config().Rank == 1 {
				_ = syscall.Kill(os.Getpid(), signal)
			}
			err = transporttest.AllToAll(context.Background(), e, 1<<18)
		}
		return err
	}
}

var signals = make(chan os.Signal, 1)

// keepsItsSignals checks that the libraries under MPI have left Go's handlers in place.
func keepsItsSignals(*transport.Endpoint) (err error) {
	for _, sent := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		_ = syscall.Kill(os.Getpid(), sent)
		select {
		case <-signals:
		case <-time.After(10 * time.Second):
			return fmt.Errorf("the signal %q was lost", sent)
		}
	}
	defer func() {
		if recover() == nil {
			err = errors.New("a nil pointer did not panic")
		}
	}()
	return fmt.Errorf("read %d", *nilPointer)
}

var nilPointer *int
