//go:build !linux

package pool

import "runtime/debug"

func preferHugePages([]byte) {}

// releasePages leaves a dropped buffer to the collector.
func releasePages([]byte) {}

func finishRelease() { debug.FreeOSMemory() }
