// Package mpilink joins the processes of an MPI job as a transport. It loads Open MPI or MPICH at run time.
package mpilink

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"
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

// Detect tells how this process was started. A job of one rank counts as a process alone.
func Detect() Launch { return system{os.Getenv, os.Getpid(), readProcess}.detect() }

func (s system) detect() Launch {
	const either = "Open MPI or MPICH"

	// mpirun comes first: inside a Slurm job it passes on the variables of the step that runs its daemons.
	// Only srun sets SLURM_STEP_NUM_TASKS; a batch script, which is one process, has SLURM_NTASKS too.
	var launch Launch
	tasks := s.number("SLURM_STEP_NUM_TASKS")
	switch {
	case s.number("OMPI_COMM_WORLD_SIZE") > 0:
		launch = Launch{"Open MPI's mpirun", s.number("OMPI_COMM_WORLD_SIZE"), openMPI, "Open MPI (openmpi-bin on Debian)"}
	case s.getenv("MPI_LOCALNRANKS") != "":
		launch = Launch{"MPICH's mpirun", s.number("PMI_SIZE"), mpich, "MPICH (mpich on Debian)"}
	case s.inSlurmShell():
	case s.getenv("PMIX_RANK") != "":
		launch = Launch{"a PMIx launcher", tasks, slices.Concat(openMPI, mpich), either}
	case s.number("PMI_SIZE") > 0:
		launch = Launch{"a PMI launcher", s.number("PMI_SIZE"), slices.Concat(mpich, openMPI), either}
	case tasks > 0:
		launch = Launch{"srun", tasks, slices.Concat(openMPI, mpich), either}
	}
	if launch.Launcher == "" || launch.Size == 1 {
		return Launch{}
	}
	launch.Libraries = s.libraries(launch.Libraries)
	return launch
}

// inSlurmShell reports whether a step's variables were merely inherited from the shell of srun --pty,
// whose other tasks never run this program. SLURM_PTY_PORT alone doesn't tell: a real step that is
// started from such a shell has it too.
func (s system) inSlurmShell() bool {
	taskID := s.number("SLURM_TASK_PID")
	rank := max(s.number("SLURM_PROCID"), s.number("PMI_RANK"), s.number("PMIX_RANK"))
	if s.getenv("SLURM_PTY_PORT") == "" || rank > 0 || taskID == s.pid {
		return false
	}
	task := s.process(taskID)
	daemon := s.process(task.parent).title // such as "slurmstepd: [12.batch]"
	if !strings.Contains(daemon, "slurmstepd") || strings.Contains(daemon, ".batch") {
		return true // the task is not visible, as from a container, or is a script that the shell submitted
	}
	// Unlike a wrapper script, an interactive shell gives each command a process group of its own.
	return task.terminal && task.group != s.process(s.pid).group
}

// cpuLimit returns the CPUs that Slurm gave the job on this machine, or else available.
func cpuLimit(getenv func(string) string, available int) int {
	granted, _ := strconv.Atoi(getenv("SLURM_CPUS_ON_NODE"))
	return min(available, cmp.Or(max(granted, 0), available))
}
