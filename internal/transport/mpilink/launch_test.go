package mpilink

import (
	"context"
	"errors"
	"fmt"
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
	} {
		got := "alone"
		if launch := Detect(environment(variables)); launch.Launcher != "" {
			got = fmt.Sprint(launch.Size, " ", launch.Libraries[0])
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", variables, got, want)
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
	on := func(host byte, first, count int) place {
		p := place{Host: [32]byte{host}, Available: 8}
		for cpu := range count {
			p.CPUs.add(first + cpu)
		}
		return p
	}
	for _, c := range []struct {
		places    []place
		variables string
		share     int
		warnings  string
	}{
		{[]place{on(0, 0, 1), on(0, 1, 1)}, "", 1, "0: 2 of its 8;"},
		{[]place{on(0, 0, 1), on(0, 1, 1)}, "SLURM_CPUS_ON_NODE=2", 1, ""},
		{[]place{on(0, 0, 8), on(0, 0, 8), on(0, 0, 8)}, "", 2, ""},
		{[]place{on(0, 0, 4), on(0, 4, 4)}, "", 4, ""},
		{[]place{on(0, 0, 8), on(1, 0, 4), on(1, 0, 4)}, "", 8, "1: 4 of its 8;"},
	} {
		warnings := ""
		for rank := range c.places {
			if _, rest, ok := strings.Cut(idleWarning(c.places, rank, environment(c.variables)), "bound to "); ok {
				warnings += fmt.Sprintf("%d: %s;", rank, rest[:10])
			}
		}
		if share := cpuShare(c.places, 0); share != c.share || warnings != c.warnings {
			t.Errorf("got a share of %d and %q, want %d and %q", share, warnings, c.share, c.warnings)
		}
	}
}
