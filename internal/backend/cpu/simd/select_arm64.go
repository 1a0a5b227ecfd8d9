package simd

// Every arm64 processor that Go runs on has NEON.
func vectorCandidates() []candidate { return []candidate{{name: NEON}} }
