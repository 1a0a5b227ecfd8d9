// Package mpilink joins the processes of an MPI job as a transport. It loads Open MPI or MPICH at run time.
package mpilink

import (
	"cmp"
	"strconv"
)

// LibraryVariable is the environment variable that names the MPI library to load.
const LibraryVariable = "GRADUS_MPI_LIBRARY"

// Launch is what the environment says about how this process was started.
type Launch struct {
	Launcher  string   // "" when the process is alone
	Size      int      // 0 when the launcher doesn't say
	Libraries []string // to try in order
	Package   string   // what to install
}

// Detect reads the environment through getenv. A job of one rank counts as a process alone.
func Detect(getenv func(string) string) Launch {
	number := func(name string) int {
		n, _ := strconv.Atoi(getenv(name))
		return max(n, 0)
	}
	openMPI := []string{"libmpi.so.40", "libmpi.40.dylib", "/opt/homebrew/lib/libmpi.40.dylib", "/usr/local/lib/libmpi.40.dylib"}
	mpich := []string{"libmpich.so.12", "libmpi.so.12", "libmpi.12.dylib", "/opt/homebrew/lib/libmpi.12.dylib", "/usr/local/lib/libmpi.12.dylib"}
	const either = "Open MPI or MPICH"

	// mpirun comes first: inside a Slurm job it passes on the variables of the step that runs its daemons.
	// Only srun sets SLURM_STEP_NUM_TASKS; a batch script, which is one process, has SLURM_NTASKS too.
	var launch Launch
	tasks := number("SLURM_STEP_NUM_TASKS")
	switch {
	case number("OMPI_COMM_WORLD_SIZE") > 0:
		launch = Launch{"Open MPI's mpirun", number("OMPI_COMM_WORLD_SIZE"), openMPI, "Open MPI (openmpi-bin on Debian)"}
	case getenv("MPI_LOCALNRANKS") != "":
		launch = Launch{"MPICH's mpirun", number("PMI_SIZE"), mpich, "MPICH (mpich on Debian)"}
	case getenv("PMIX_RANK") != "":
		launch = Launch{"a PMIx launcher", tasks, append(openMPI, mpich...), either}
	case number("PMI_SIZE") > 0:
		launch = Launch{"a PMI launcher", number("PMI_SIZE"), append(mpich, openMPI...), either}
	case tasks > 0:
		launch = Launch{"srun", tasks, append(openMPI, mpich...), either}
	}
	if launch.Launcher == "" || launch.Size == 1 {
		return Launch{}
	}
	if path := getenv(LibraryVariable); path != "" {
		launch.Libraries = []string{path}
	}
	return launch
}

// cpuLimit returns the CPUs that Slurm gave the job on this machine, or else available.
func cpuLimit(getenv func(string) string, available int) int {
	granted, _ := strconv.Atoi(getenv("SLURM_CPUS_ON_NODE"))
	return min(available, cmp.Or(max(granted, 0), available))
}
