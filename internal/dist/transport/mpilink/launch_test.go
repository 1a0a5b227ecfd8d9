package mpilink

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func environment(text string) func(string) string {
	return func(name string) string {
		for setting := range strings.FieldsSeq(text) {
			if value, ok := strings.CutPrefix(setting, name+"="); ok {
				return value
			}
		}
		return ""
	}
}

func TestDetect(t *testing.T) {
	for variables, want := range map[string]string{
		"":                                "alone",
		"SLURM_NTASKS=4 SLURM_PROCID=0":   "alone", // a batch script
		"SLURM_STEP_NUM_TASKS=1":          "alone",
		"OMPI_COMM_WORLD_SIZE=1":          "alone",
		"OMPI_COMM_WORLD_SIZE=many":       "alone",
		"MPI_LOCALNRANKS=1 PMI_SIZE=1":    "alone",
		"MPI_LOCALNRANKS=2 PMI_SIZE=6":    "6 libmpich.so.12",
		"SLURM_STEP_NUM_TASKS=4":          "4 libmpi.so.40",
		"PMIX_RANK=0":                     "0 libmpi.so.40",
		"PMI_SIZE=2 GRADUS_MPI_LIBRARY=x": "2 x",

		"SLURM_STEP_NUM_TASKS=4 PMI_SIZE=4":                         "4 libmpich.so.12",
		"SLURM_STEP_NUM_TASKS=4 PMIX_RANK=1":                        "4 libmpi.so.40",
		"SLURM_STEP_NUM_TASKS=1 PMIX_RANK=1 OMPI_COMM_WORLD_SIZE=8": "8 libmpi.so.40",

		"SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=9 SLURM_PROCID=0":         "alone",
		"SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=9 PMIX_RANK=0":            "alone",
		"SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=9 PMI_SIZE=4 PMI_RANK=0":  "alone",
		"SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=9 SLURM_PROCID=1":         "4 libmpi.so.40",
		"SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=9 SLURM_TASK_PID=50":      "4 libmpi.so.40",
		"SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=9 OMPI_COMM_WORLD_SIZE=2": "2 libmpi.so.40",
	} {
		got := "alone"
		launch := system{environment(variables), 50, func(int) process { return process{} }}.detect()
		if launch.Launcher != "" {
			got = fmt.Sprint(launch.Size, " ", launch.Libraries[0])
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", variables, got, want)
		}
	}
}

func TestSlurmShellIsToldFromAStepStartedInIt(t *testing.T) {
	getenv := environment("SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=9 SLURM_PROCID=0 PMIX_RANK=0 SLURM_TASK_PID=20")
	for name, c := range map[string]struct {
		step           string
		terminal       bool
		ownGroup, size int
	}{
		"typed into srun --pty bash":      {"7.0", true, 30, 0},
		"sbatch from that shell":          {"8.batch", false, 20, 0},
		"srun wrapper.sh from that shell": {"7.1", false, 20, 4},
		"the same, under timeout":         {"7.1", false, 30, 4},
		"srun --pty wrapper.sh":           {"7.0", true, 20, 4},
	} {
		processes := map[int]process{
			10: {title: "slurmstepd: [" + c.step + "]"},
			20: {parent: 10, group: 20, terminal: c.terminal},
			30: {parent: 20, group: c.ownGroup, terminal: c.terminal},
		}
		launch := system{getenv, 30, func(pid int) process { return processes[pid] }}.detect()
		if launch.Size != c.size {
			t.Errorf("%s: got %+v", name, launch)
		}
	}
}

func TestLibraryBesideTheLauncherComesFirst(t *testing.T) {
	prefix := t.TempDir()
	library := filepath.Join(prefix, "lib", "libmpi.so.12")
	err := errors.Join(os.Mkdir(filepath.Dir(library), 0o777), os.WriteFile(library, nil, 0o666))
	if err != nil {
		t.Fatal(err)
	}
	for program, want := range map[string]string{"hydra_pmi_proxy": library, "mpiexec.hydra": library, "python": "libmpich.so.12"} {
		processes := map[int]process{
			10: {program: filepath.Join(prefix, "bin", program)}, 20: {parent: 10, program: "/bin/sh"}, 30: {parent: 20},
		}
		launch := system{environment("MPI_LOCALNRANKS=2 PMI_SIZE=2"), 30, func(pid int) process { return processes[pid] }}.detect()
		if launch.Libraries[0] != want {
			t.Errorf("under %s: got %v", program, launch.Libraries)
		}
	}
}

func TestReadProcess(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs /proc")
	}
	p := readProcess(os.Getpid())
	if p.parent != os.Getppid() || p.program == "" || p.title == "" {
		t.Errorf("got %+v", p)
	}
}

func TestRanksShareAQuota(t *testing.T) {
	under := func(host byte, quotas ...quota) binding {
		p := binding{Host: [32]byte{host}}
		for cpu := range 64 {
			p.CPUs.add(cpu)
		}
		copy(p.Quotas[:], quotas)
		return p
	}
	a, b, parent := quota{[2]uint64{1, 1}, 8}, quota{[2]uint64{1, 2}, 8}, quota{[2]uint64{1, 3}, 6}
	for name, c := range map[string]struct {
		bindings []binding
		want     int
	}{
		"one container":        {slices.Repeat([]binding{under(0, a)}, 4), 2},
		"more ranks than CPUs": {slices.Repeat([]binding{under(0, a)}, 9), 1},
		"a group each":         {[]binding{under(0, a), under(0, b)}, 8},
		"a machine each":       {[]binding{under(0, a), under(1, a)}, 8},
		"a tighter parent":     {[]binding{under(0, a, parent), under(0, b, parent)}, 3},
	} {
		if got := cpuShare(c.bindings, 0); got != c.want {
			t.Errorf("%s: got %d threads, want %d", name, got, c.want)
		}
	}
}

func TestStartRefusesALibraryThatSeesAnotherJob(t *testing.T) {
	job := &FakeJob{}
	job.ranks = []*fakeRank{{job: job}}
	_, err := start(t.Context(), Launch{Launcher: "srun", Size: 4}, Options{Timeout: time.Minute}, func(Launch) (library, error) { return job.ranks[0], nil })
	if err == nil || !strings.Contains(err.Error(), "--mpi=pmix") {
		t.Errorf("got %v", err)
	}
}

func TestStartGivesUpOnAJobThatNeverForms(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := start(context.Background(), Launch{}, Options{Timeout: time.Second}, func(Launch) (library, error) {
			<-t.Context().Done()
			return nil, errors.New("too late")
		})
		if err == nil || !strings.Contains(err.Error(), "within 1m0s") {
			t.Errorf("got %v", err)
		}
	})
}

func TestCPUSharesAndIdleWarning(t *testing.T) {
	on := func(host byte, first, count int) binding {
		p := binding{Host: [32]byte{host}, Available: 8}
		for cpu := range count {
			p.CPUs.add(first + cpu)
		}
		return p
	}
	for _, c := range []struct {
		bindings  []binding
		variables string
		share     int
		warnings  string
	}{
		{[]binding{on(0, 0, 1), on(0, 1, 1)}, "", 1, "0: 2 of its 8;"},
		{[]binding{on(0, 0, 1), on(0, 1, 1)}, "SLURM_CPUS_ON_NODE=2", 1, ""},
		{[]binding{on(0, 0, 8), on(0, 0, 8), on(0, 0, 8)}, "", 2, ""},
		{[]binding{on(0, 0, 4), on(0, 4, 4)}, "", 4, ""},
		{[]binding{on(0, 0, 8), on(1, 0, 4), on(1, 0, 4)}, "", 8, "1: 4 of its 8;"},
	} {
		warnings := ""
		for rank := range c.bindings {
			if _, rest, ok := strings.Cut(idleWarning(c.bindings, rank, environment(c.variables)), "bound to "); ok {
				warnings += fmt.Sprintf("%d: %s;", rank, rest[:10])
			}
		}
		if share := cpuShare(c.bindings, 0); share != c.share || warnings != c.warnings {
			t.Errorf("got a share of %d and %q, want %d and %q", share, warnings, c.share, c.warnings)
		}
	}
}
