package mpilink

import (
	"golang.org/x/sys/unix"

	"github.com/gradus-ml/gradus/internal/sys/sysmem"
)

// affinity returns the CPUs that a process may use, or none if that is unknown.
func affinity(pid int) (cpus cpuSet) {
	var set unix.CPUSet
	if unix.SchedGetaffinity(pid, &set) == nil {
		for cpu := range maxCPUs {
			if set.IsSet(cpu) {
				cpus.add(cpu)
			}
		}
	}
	return cpus
}

func quotas() (found []quota) {
	for _, q := range sysmem.CPUQuotas() {
		var stat unix.Stat_t
		if unix.Stat(q.Dir, &stat) == nil {
			found = append(found, quota{[2]uint64{uint64(stat.Dev), stat.Ino}, q.CPUs}) //nolint:unconvert // Dev has 32 bits on MIPS
		}
	}
	return found
}
