//go:build unix

package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"unicode/utf8"
)

const shellSafe = "-_./:=@,+%"

// shellQuote spells out, in $'…', the bytes of a name that could not be printed as they are.
func shellQuote(arg string) string {
	if utf8.ValidString(arg) && !strings.ContainsFunc(arg, isHidden) {
		return "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
	}
	quoted := []byte("$'")
	for _, b := range []byte(arg) {
		if b < ' ' || b > '~' || b == '\'' || b == '\\' {
			quoted = fmt.Appendf(quoted, `\%03o`, b)
		} else {
			quoted = append(quoted, b)
		}
	}
	return string(quoted) + "'"
}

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
