//go:build !linux && !darwin && !windows

package sysmem

import "errors"

func read() (Memory, error) { return Memory{}, errors.ErrUnsupported }
