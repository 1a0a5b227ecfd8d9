package simd

func vectorCandidates() []candidate { return nil }
