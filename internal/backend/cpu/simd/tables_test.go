package simd

import (
	"errors"
	"slices"
	"testing"
)

func TestTablesFallBackAndWarnOnce(t *testing.T) {
	const failed = "the avx512 GRU kernels failed their self-check (wrong): using avx2 instead"
	for _, c := range []struct {
		set, want string
		check     func(string) error
		warnings  []string
	}{
		{AVX512, AVX512, func(string) error { return nil }, nil},
		{AVX512, AVX2, func(string) error { return errors.New("wrong") }, []string{failed}},
		{AVX512, AVX2, func(string) error { panic("wrong") }, []string{failed}},
		{NEON, NEON, func(string) error { panic("needs no check") }, nil},
	} {
		var warnings []string
		set := &Set{Name: c.set, Warn: func(message string) { warnings = append(warnings, message) }}
		tables := Tables[string]{Purpose: "GRU", Make: func(set string) string { return set }, Check: c.check}
		for range 2 {
			if got := tables.For(set); got != c.want || !slices.Equal(warnings, c.warnings) {
				t.Errorf("%s: got %s and %q, want %s and %q", c.set, got, warnings, c.want, c.warnings)
			}
		}
	}
}
