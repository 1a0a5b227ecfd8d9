// Package gputest runs commands on a test's own driver.
package gputest

import (
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/backend/cuda/driver"
	"github.com/gradus-ml/gradus/internal/backend/cuda/standin"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/clitest"
	"github.com/gradus-ml/gradus/internal/cli/deviceflag"
)

// Begin makes a test parallel, or skips it.
func Begin(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector slows the interpreter tenfold")
	}
	t.Parallel()
}

// Run runs c with -device cuda, unless args name another.
func Run(t testing.TB, api *driver.API, c cli.Command, args ...string) clitest.Result {
	var stdout, stderr strings.Builder
	ctx := deviceflag.WithDriver(t.Context(), func() (*driver.API, error) { return api, nil })
	if at := min(len(c.Subcommands), 1); !strings.Contains(strings.Join(args, " "), "-device ") {
		args = append(append(args[:at:at], "-device", "cuda"), args[at:]...)
	}
	status := c.Run(ctx, cli.Streams{Stdout: &stdout, Stderr: &stderr}, args)
	return clitest.Result{Status: status, Stdout: stdout.String(), Stderr: stderr.String()}
}

// Small returns a card with that many bytes beside cuBLAS's workspace.
func Small(bytes int64) *driver.API {
	return standin.New(standin.Options{Memory: driver.WorkspaceBytes + bytes}).API()
}
