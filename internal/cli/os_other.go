//go:build !unix

package cli

import (
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
)

const shellSafe = `-_./:\`

func shellQuote(arg string) string { return `"` + strings.ReplaceAll(arg, `"`, `\"`) + `"` }

func isClosedPipe(err error) bool {
	const brokenPipe, noData = syscall.Errno(109), syscall.Errno(232) // ERROR_BROKEN_PIPE and ERROR_NO_DATA
	return errors.Is(err, brokenPipe) || errors.Is(err, noData) || errors.Is(err, io.ErrClosedPipe)
}

func stopSignals() map[os.Signal]Stop {
	return map[os.Signal]Stop{os.Interrupt: Interrupted, syscall.SIGTERM: Terminated}
}
