//go:build unix

package cli

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
)

const shellSafe = "-_./:=@,+%"

func shellQuote(arg string) string { return "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'" }

func isClosedPipe(err error) bool {
	return errors.Is(err, syscall.EPIPE) || errors.Is(err, io.ErrClosedPipe)
}

func stopSignals() map[os.Signal]Stop {
	// Left alone, SIGPIPE would kill the process before it could save. Now the write fails instead.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	stops := map[os.Signal]Stop{os.Interrupt: Interrupted, syscall.SIGTERM: Terminated}
	if !signal.Ignored(syscall.SIGHUP) { // respect nohup
		stops[syscall.SIGHUP] = HungUp
	}
	return stops
}
