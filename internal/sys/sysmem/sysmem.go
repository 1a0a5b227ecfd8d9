// Package sysmem tells how much memory this process may still take, and what processor time it shares.
package sysmem

import (
	"os"
	"runtime"
)

// Memory is in bytes. Swap never counts: training in it is too slow to be of use.
type Memory struct {
	// Total is the machine's memory, or the tightest limit on this process if that is lower.
	Total int64
	// Available is what the process can take now, besides what it has. File caches count as free.
	Available int64
	// Limited reports that a limit on the container, job or process, not the machine, decides Available.
	Limited bool
	// Ulimit is "ulimit -v" or "ulimit -d" if that is the limit.
	Ulimit string
}

// Read asks the system. On one other than Linux, macOS and Windows the error is
// errors.ErrUnsupported, and the caller should go ahead unchecked.
func Read() (Memory, error) { return ReadShare(1) }

// ReadShare is Read for one of several processes that are about to divide the machine's memory.
// Each has a ulimit of its own.
func ReadShare(processes int) (Memory, error) {
	m, err := read()
	m.Available /= int64(processes)
	if runtime.GOOS == "linux" {
		m.applyUlimits(os.DirFS("/"), runtime.GOMAXPROCS(0), os.Getenv(arenaVariable) == "1")
	}
	return m, err
}

// limit applies a limit, of which used bytes are taken and can't be reclaimed.
func (m *Memory) limit(limit, used int64) {
	m.Total = min(m.Total, limit)
	if left := max(limit-used, 0); left < m.Available {
		m.Available, m.Limited = left, true
	}
}
