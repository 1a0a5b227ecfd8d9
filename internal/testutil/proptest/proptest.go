// Package proptest runs property tests from a fixed seed, so that a run repeats.
package proptest

import (
	"flag"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

// rapid takes its seed from a flag alone. One given on the command line wins.
var fixSeed = sync.OnceFunc(func() {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == seed.DefValue {
		_ = seed.Value.Set("20240326")
	}
})

// Check is [rapid.Check] with a fixed seed. Pass -rapid.seed to explore with another.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	fixSeed()
	rapid.Check(t, property)
}
