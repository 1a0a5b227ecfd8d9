//go:build !linux

package mpilink

// affinity returns no CPUs: only on Linux do launchers bind ranks.
func affinity(int) cpuSet { return cpuSet{} }

func quotas() []quota { return nil }
