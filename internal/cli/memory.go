package cli

import (
	"fmt"

	"github.com/gradus-ml/gradus/internal/sys/sysmem"
)

// CheckMemory refuses work that needs more bytes than the process can get. smaller says how to need less.
func CheckMemory(what string, bytes float64, smaller string) error {
	memory, err := sysmem.Read()
	if err != nil || bytes <= float64(memory.Available) {
		return nil //nolint:nilerr // where the system can't tell, the work goes ahead
	}
	remedy := "free some memory"
	if memory.Ulimit != "" {
		remedy = "raise " + memory.Ulimit
	} else if memory.Limited {
		remedy = "raise the container's limit"
	}
	return fmt.Errorf("%s needs %s of memory, and %s is available: %s, or %s",
		what, FormatSize(int64(min(bytes, 1<<62))), FormatSize(memory.Available), remedy, smaller)
}
