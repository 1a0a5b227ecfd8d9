package sysmem

import (
	"os"
	"syscall"
)

// LimitArenas starts the program again with one malloc arena if it runs under ulimit -v. Otherwise glibc
// reserves 64 MiB for each thread, which Go never uses. glibc reads the setting only as a program starts.
func LimitArenas() {
	root := os.DirFS("/")
	_, limited := softLimit(root, addressSpace)
	_, set := os.LookupEnv(arenaVariable)
	if !limited || set || !usesLibc(root) {
		return
	}
	program, err := os.Executable()
	if err == nil {
		_ = syscall.Exec(program, os.Args, append(os.Environ(), arenaVariable+"=1")) // if it fails, Read allows for the arenas
	}
}
