package cli

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"

	"golang.org/x/term"

	"github.com/gradus-ml/gradus/internal/format/jsonline"
)

// Streams are a command's standard streams. A nil Stdin is empty.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Env is what an action runs in. Results go to Stdout; progress and warnings go to Stderr.
//
// The writers are safe for concurrent use. A failed write to Stdout cancels the action's context
// and fails the command, so an action need not check each one. A read of Stdin returns when the
// context is cancelled.
type Env struct {
	Streams
	JSON    bool // -json was given
	Threads int  // -threads; 0 means all CPUs

	name string
}

func newEnv(ctx context.Context, cancel context.CancelCauseFunc, name string, s Streams) *Env {
	if s.Stdin == nil {
		s.Stdin = strings.NewReader("")
	}
	return &Env{name: name, Streams: Streams{
		Stdin:  &input{ctx: ctx, r: s.Stdin},
		Stdout: &output{w: s.Stdout, cancel: cancel, failOnError: true},
		Stderr: &output{w: s.Stderr, cancel: cancel},
	}}
}

// Emit writes v to Stdout as one line of JSON. Numbers that are not finite become null.
func (e *Env) Emit(v any) error {
	var line strings.Builder
	err := jsonline.Write(&line, v)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(e.Stdout, escape(strings.TrimSuffix(line.String(), "\n"), isHidden, jsonEscape))
	return err
}

// Printf writes a result for people to Stdout, with a terminal's codes spelled out. Under -json it does nothing.
func (e *Env) Printf(format string, args ...any) {
	if !e.JSON {
		fmt.Fprint(e.Stdout, escape(fmt.Sprintf(format, args...), isTerminalControl, goEscape))
	}
}

// Notef writes a one-line note to Stderr.
func (e *Env) Notef(format string, args ...any) {
	fmt.Fprintln(e.Stderr, OneLine(fmt.Sprintf(format, args...)))
}

// Warn writes one line of warning to Stderr. It suits the Warn field of the library's options.
func (e *Env) Warn(message string) { e.Notef("%s: warning: %s", e.name, message) }

// Warnf is [Env.Warn] with formatting.
func (e *Env) Warnf(format string, args ...any) { e.Warn(fmt.Sprintf(format, args...)) }

// IsTerminal reports whether stream, a file or one of an [Env]'s streams, is a terminal.
func IsTerminal(stream any) bool {
	fd, ok := descriptor(stream)
	return ok && term.IsTerminal(fd)
}

// Columns returns the present width of the terminal behind stream, or 0 if it is not one.
func Columns(stream any) int {
	if !IsTerminal(stream) {
		return 0
	}
	fd, _ := descriptor(stream)
	if width, _, err := term.GetSize(fd); err == nil && width > 0 {
		return width
	}
	return 80
}

func descriptor(stream any) (int, bool) {
	switch s := stream.(type) {
	case *input:
		return descriptor(s.r)
	case *output:
		return descriptor(s.w)
	case interface{ Fd() uintptr }:
		return int(s.Fd()), true
	}
	return 0, false
}

type outputError struct{ cause error }

func (e *outputError) Error() string { return "cannot write the output: " + e.cause.Error() }

// output stops the command when nobody reads it any more, or when results would be lost.
type output struct {
	mu          sync.Mutex
	w           io.Writer
	cancel      context.CancelCauseFunc
	failOnError bool
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	n, err := o.w.Write(p)
	switch {
	case err == nil:
	case isClosedPipe(err):
		err = ClosedPipe
		o.cancel(err)
	case o.failOnError:
		err = &outputError{err}
		o.cancel(err)
	}
	return n, err
}

// input lets an interrupt end a command that waits for its standard input.
type input struct {
	ctx    context.Context
	r      io.Reader
	buffer []byte // an abandoned read may still write here, so it is never the caller's
}

func (in *input) Read(p []byte) (int, error) {
	if in.ctx.Err() != nil {
		return 0, context.Cause(in.ctx)
	}
	if in.buffer == nil {
		in.buffer = make([]byte, 64<<10)
	}
	var (
		n   int
		err error
	)
	done := make(chan struct{})
	size := min(len(p), len(in.buffer))
	go func() {
		n, err = in.r.Read(in.buffer[:size])
		close(done)
	}()
	select {
	case <-done:
		return copy(p, in.buffer[:n]), err
	case <-in.ctx.Done():
		return 0, context.Cause(in.ctx)
	}
}
