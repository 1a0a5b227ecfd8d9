package mpilink

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/gradus-ml/gradus/internal/sys/disk"
)

// The libraries of each family. standardABI's is the same for every MPI 5.
var (
	openMPI     = []string{"libmpi.so.40", "libmpi.40.dylib"}
	mpich       = []string{"libmpich.so.12", "libmpi.so.12", "libmpi.12.dylib"}
	standardABI = []string{"libmpi_abi.so.1", "libmpi_abi.1.dylib"}
)

// launcherPattern matches the launchers, and the daemons that start ranks for them.
var launcherPattern = regexp.MustCompile(`^(mpirun|mpiexec|orterun|orted|prterun|prted?|hydra_pmi_proxy)(\.|$)`)

// libraries lists where to try a family's names. The launcher's own installation comes first,
// since the system's library may be of another version.
func (s system) libraries(family []string) []string {
	if path := s.getenv(LibraryVariable); path != "" {
		return []string{path}
	}
	names := slices.Concat(family, standardABI)
	onPath, _ := exec.LookPath("mpirun") // for srun, and for systems without /proc
	return slices.Concat(installedWith(s.launcher(), names), family, installedWith(onPath, names), standardABI,
		installedWith("/opt/homebrew/bin/mpirun", family), installedWith("/usr/local/bin/mpirun", family))
}

// launcher returns the path of the nearest launcher among this process's ancestors, or "".
func (s system) launcher() string {
	for p := s.process(s.pid); p.parent > 0; {
		p = s.process(p.parent)
		if launcherPattern.MatchString(filepath.Base(p.program)) {
			return p.program
		}
	}
	return ""
}

// installedWith returns those of the libraries that are installed with a program.
func installedWith(program string, names []string) []string {
	if program == "" {
		return nil
	}
	target, err := filepath.EvalSymlinks(program)
	if err == nil {
		program = target
	}
	var found []string
	for _, name := range names {
		for _, dir := range []string{"lib", "lib64", "lib/release"} { // the last is Intel's
			path := filepath.Join(filepath.Dir(program), "..", dir, name)
			if disk.Exists(path) {
				found = append(found, path)
			}
		}
	}
	return found
}
