//go:build !amd64

package simd

import "testing"

func interpretedSets(testing.TB) []*Set { return nil }
