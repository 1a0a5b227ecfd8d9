package sysmem

import (
	"io/fs"
	"strconv"
	"strings"
)

const (
	heapChunk    = 64 << 20 // Go reserves address space this much at a time
	mallocArena  = 64 << 20 // glibc reserves this much for each thread
	spareThreads = 6        // the runtime's own, and those that wait in system calls

	arenaVariable = "MALLOC_ARENA_MAX"
	addressSpace  = "Max address space"
)

// applyUlimits lowers Available to what Linux's ulimit -v and -d leave for the heap. They count what
// is mapped, used or not, and Go cannot survive a refusal, so room is kept for the threads to come.
func (m *Memory) applyUlimits(root fs.FS, cpus int, oneArena bool) {
	status := readTable(root, "proc/self/status")
	var stacks, arenas int64
	if usesLibc(root) { // otherwise threads live in Go's heap
		threads := max(int64(cpus)+spareThreads-status["Threads:"], 1)
		stack, limited := softLimit(root, "Max stack size")
		if !limited {
			stack = 8 << 20
		}
		stacks, arenas = threads*stack, threads*mallocArena
		if oneArena {
			arenas = 0
		}
	}
	for _, u := range []struct {
		command, name string
		used          int64
	}{
		{"ulimit -v", addressSpace, status["VmSize:"]<<10 + stacks + arenas + heapChunk},
		{"ulimit -d", "Max data size", status["VmData:"]<<10 + stacks},
	} {
		limit, limited := softLimit(root, u.name)
		left := max(limit-u.used, 0) / 10 * 9 // gaps in the heap count too
		if limited && left < m.Available {
			m.Total, m.Available, m.Limited, m.Ulimit = min(m.Total, limit), left, true, u.command
		}
	}
}

func usesLibc(root fs.FS) bool {
	maps, _ := fs.ReadFile(root, "proc/self/maps")
	return strings.Contains(string(maps), "/libc.so") || strings.Contains(string(maps), "/libc-")
}

// softLimit fails for "unlimited".
func softLimit(root fs.FS, name string) (int64, bool) {
	for line := range readLines(root, "proc/self/limits") {
		rest, found := strings.CutPrefix(line, name)
		if found {
			soft, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
			n, err := strconv.ParseInt(soft, 10, 64)
			return n, err == nil
		}
	}
	return 0, false
}
