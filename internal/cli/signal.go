package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"time"
)

// A Stop is a request from outside to end the command. It is the cause of the cancelled context,
// and its value is the exit status. An action that returns it, or context.Canceled, exits quietly.
type Stop int

// The values are those a shell reports for a process killed by the signal.
const (
	HungUp      Stop = 129
	Interrupted Stop = 130
	ClosedPipe  Stop = 141
	Terminated  Stop = 143
)

func (s Stop) Error() string {
	switch s {
	case HungUp:
		return "the terminal was closed"
	case Interrupted:
		return "interrupted"
	case ClosedPipe:
		return "the output was closed"
	}
	return "terminated"
}

// repeatWindow is how long a repeated interrupt counts as the same one: timeout and mpirun signal
// both the process and its group.
const repeatWindow = 250 * time.Millisecond

// watchSignals cancels the context on the first signal, and exits on a later interrupt. Other
// signals never force the exit, as a closing session sends several and the save must finish.
func watchSignals(parent context.Context, stderr io.Writer) context.Context {
	ctx, cancel := context.WithCancelCause(parent)
	stops := stopSignals()
	received := make(chan os.Signal, 4)
	for sig := range stops {
		signal.Notify(received, sig)
	}
	go func() {
		stop := stops[<-received]
		first := time.Now()
		cancel(stop)
		for sig := range received {
			if sig == os.Interrupt && time.Since(first) > repeatWindow {
				fmt.Fprintln(stderr, "\ninterrupted again: exiting at once")
				os.Exit(int(Interrupted))
			}
		}
	}()
	return ctx
}
