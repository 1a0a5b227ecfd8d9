package sysmem

import (
	"fmt"

	"golang.org/x/sys/unix"
)

func read() (Memory, error) {
	total, err := unix.SysctlUint64("hw.memsize")
	if err != nil {
		return Memory{}, fmt.Errorf("cannot read hw.memsize: %w", err)
	}
	// macOS keeps few pages free and compresses idle ones on demand. This percentage is its own
	// measure of what it could hand out, which memory_pressure prints. gopsutil counts only free and
	// inactive pages, and would refuse runs that fit.
	percent, err := unix.SysctlUint32("kern.memorystatus_level")
	if err != nil || percent == 0 || percent > 100 {
		percent = 100
	}
	return Memory{Total: int64(total), Available: int64(total / 100 * uint64(percent))}, nil
}
