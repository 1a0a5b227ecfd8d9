//go:build !amd64 && !arm64

package simd

func vectorCandidates() []candidate { return nil }
