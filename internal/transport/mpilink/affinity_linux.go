package mpilink

import "golang.org/x/sys/unix"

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
