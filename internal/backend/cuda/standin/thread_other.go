//go:build !linux

package standin

import (
	"runtime"
	"strings"
)

// thread makes do with the goroutine's number, so it can't tell whether that is locked to a thread.
func thread() any {
	text := make([]byte, 40)
	return strings.Fields(string(text[:runtime.Stack(text, false)]))[1]
}
