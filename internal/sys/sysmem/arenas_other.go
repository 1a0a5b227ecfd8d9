//go:build !linux

package sysmem

// LimitArenas does nothing: only glibc has arenas to limit.
func LimitArenas() {}
