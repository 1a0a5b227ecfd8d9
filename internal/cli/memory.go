package cli

import (
	"fmt"

	"github.com/gradus-ml/gradus/internal/sysmem"
)

// CheckWeightsFit refuses a model whose float32 weights alone would get the process killed.
func CheckWeightsFit(name string, parameters int64) error {
	memory, err := sysmem.Read()
	if need := 4 * parameters; err == nil && need > memory.Available {
		remedy := "free some memory"
		if memory.Limited {
			remedy = "raise the container's limit"
		}
		return fmt.Errorf("%s needs %s of memory, and %s is available: %s, or use a smaller model",
			name, FormatSize(need), FormatSize(memory.Available), remedy)
	}
	return nil
}
