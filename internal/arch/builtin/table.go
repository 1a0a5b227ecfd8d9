// Package builtin is the table of gradus's architectures, with an entry for each package in model/.
// Nothing else in the commands or under internal/ imports those packages.
package builtin

import "github.com/gradus-ml/gradus/internal/arch"

// Table returns the architectures.
func Table() arch.Table { return arch.Table{gpt2Entry{}, gruEntry{}} }
