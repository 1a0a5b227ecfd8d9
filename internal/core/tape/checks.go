package tape

import (
	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"
)

// Reading a device's buffer makes the host wait, so what a pass has to read is read at its end.

// Result returns n undefined elements that last until the pass ends, for [Call.CheckResult] to read.
func (c *Call) Result(dtype array.DType, n int) array.Buffer { return c.tape.newResult(c.on, dtype, n) }

// CheckResult runs a check that reads results, and may end the pass. On a device it runs
// when the pass ends, or before a value is copied out of it.
func (c *Call) CheckResult(check func()) { c.tape.checkResult(c.on, check) }

func (t *Tape) newResult(on backend.Backend, dtype array.DType, n int) array.Buffer {
	result := t.borrow(on, dtype, n)
	t.results = append(t.results, result)
	return result
}

func (t *Tape) checkResult(on backend.Backend, check func()) {
	if on == backend.Backend(t.runtime().CPU()) {
		check()
	} else {
		t.checks = append(t.checks, check)
	}
}

// wait lets the back end catch up, and runs the checks that waited for it.
func (t *Tape) wait() {
	Stop(t.runtime().Wait())
	checks := t.checks
	t.checks = nil
	for _, check := range checks {
		check()
	}
}
