// Package sysmem tells how much memory this process may still take.
package sysmem

// Memory is in bytes. Swap never counts: training in it is too slow to be of use.
type Memory struct {
	// Total is the machine's memory, or the tightest limit on this process if that is lower.
	Total int64
	// Available is what the process can take now, besides what it has. File caches count as free.
	Available int64
	// Limited reports that a container's or job's limit, not the machine, decides Available.
	Limited bool
}

// Read asks the system. On one other than Linux, macOS and Windows the error is
// errors.ErrUnsupported, and the caller should go ahead unchecked.
func Read() (Memory, error) { return read() }

// limit applies a limit of which used bytes are taken for good.
func (m *Memory) limit(limit, used int64) {
	m.Total = min(m.Total, limit)
	if left := max(limit-used, 0); left < m.Available {
		m.Available, m.Limited = left, true
	}
}
