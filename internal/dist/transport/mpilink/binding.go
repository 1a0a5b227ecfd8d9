package mpilink

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/bits"
	"os"
	"runtime"
	"slices"

	"github.com/gradus-ml/gradus/internal/dist/transport"
)

// cpuSet has a bit for each CPU.
type cpuSet [16]uint64

const maxCPUs = 64 * len(cpuSet{})

func (s *cpuSet) add(cpu int)      { s[cpu/64] |= 1 << (cpu % 64) }
func (s *cpuSet) has(cpu int) bool { return s[cpu/64]>>(cpu%64)&1 == 1 }

func (s *cpuSet) count() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

// binding says on which machine and CPUs a rank runs.
type binding struct {
	Host      [sha256.Size]byte
	CPUs      cpuSet
	Available int32    // the CPUs that its launcher may use
	Quotas    [8]quota // those not in use are zero
}

// quota is a limit on processor time, such as a container's, that the ranks of one control group share.
type quota struct {
	Group [2]uint64 // its folder's device and inode, since each container has its own paths
	CPUs  float64
}

func currentBinding() binding {
	host, _ := os.Hostname()
	p := binding{Host: sha256.Sum256([]byte(host)), CPUs: affinity(os.Getpid())}
	if p.CPUs.count() == 0 {
		for cpu := range min(runtime.NumCPU(), maxCPUs) {
			p.CPUs.add(cpu)
		}
	}
	launcher := affinity(os.Getppid())
	p.Available = int32(launcher.count())
	copy(p.Quotas[:], quotas())
	return p
}

// gatherBindings returns every rank's binding. It also opens all connections, so that heartbeats and failure messages
// never wait for one.
func gatherBindings(ctx context.Context, exchange transport.ExchangeFunc, config transport.Config, own binding) ([]binding, error) {
	size := binary.Size(own)
	all := make([]byte, config.Size*size)
	if _, err := binary.Encode(all[config.Rank*size:], binary.LittleEndian, own); err != nil {
		return nil, err
	}
	var sends, receives []transport.Message
	for peer := range config.Size {
		if peer != config.Rank {
			sends = append(sends, transport.Message{Peer: peer, Data: all[config.Rank*size:][:size]})
			receives = append(receives, transport.Message{Peer: peer, Data: all[peer*size:][:size]})
		}
	}
	if err := exchange(ctx, sends, receives); err != nil {
		return nil, err
	}
	bindings := make([]binding, config.Size)
	_, err := binary.Decode(all, binary.LittleEndian, bindings)
	return bindings, err
}

// ranksPerCPU counts, for each CPU of a rank's machine, the ranks that may run on it.
func ranksPerCPU(bindings []binding, rank int) (counts [maxCPUs]int) {
	for _, p := range bindings {
		for cpu := range counts {
			if p.Host == bindings[rank].Host && p.CPUs.has(cpu) {
				counts[cpu]++
			}
		}
	}
	return counts
}

// cpuShare returns a rank's CPUs, each divided among the ranks that may use it, or its part of a quota if that is less.
func cpuShare(bindings []binding, rank int) int {
	share := 0.0
	for cpu, n := range ranksPerCPU(bindings, rank) {
		if bindings[rank].CPUs.has(cpu) {
			share += 1 / float64(n)
		}
	}
	for _, q := range bindings[rank].Quotas {
		if q.CPUs > 0 {
			share = min(share, q.CPUs/float64(ranksUnderQuota(bindings, rank, q)))
		}
	}
	return max(1, int(share+1e-6))
}

// ranksUnderQuota counts the ranks under one of a rank's quotas.
func ranksUnderQuota(bindings []binding, rank int, q quota) (n int) {
	for _, p := range bindings {
		if p.Host == bindings[rank].Host && slices.Contains(p.Quotas[:], q) {
			n++
		}
	}
	return n
}

// idleWarning is not empty on the first rank of a machine where binding leaves CPUs to no rank.
func idleWarning(bindings []binding, rank int, getenv func(string) string) string {
	for _, p := range bindings[:rank] {
		if p.Host == bindings[rank].Host {
			return ""
		}
	}
	used := 0
	for _, n := range ranksPerCPU(bindings, rank) {
		used += min(n, 1)
	}
	available := cpuLimit(getenv, int(bindings[rank].Available))
	if used >= available {
		return ""
	}
	return fmt.Sprintf("the ranks on replica %d's machine are bound to %d of its %d CPUs, and the rest stay idle; "+
		"give mpirun --bind-to none, or srun a larger --cpus-per-task", rank, used, available)
}
