//go:build nompi || android || ios || !((linux || darwin) && (amd64 || arm64))

package mpilink

import (
	"fmt"
	"runtime"
)

func openLibrary(launch Launch) (library, error) {
	return nil, fmt.Errorf("started by %s, but this %s/%s build has no MPI support; use one for Linux or macOS on amd64 or arm64, "+
		"made without the nompi tag, or start a single process", launch.Launcher, runtime.GOOS, runtime.GOARCH)
}
