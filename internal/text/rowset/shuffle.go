// Package rowset divides a corpus between training and validation, cuts the parts into rows or packs examples into them, and orders them.
// A saved run holds only a few numbers and its place, so what they mean here can never change.
package rowset

import "math/bits"

// Shuffle returns the row at place i of an endless stream, in which each n places hold a fresh
// permutation of 0 to n-1. It keeps no table: a Feistel network permutes the next power of four,
// and is applied again until the result is below n.
func Shuffle(seed uint64, n, i int64) int64 {
	const rounds = 8
	key := mix(mix(seed) + uint64(i/n))
	half := max(3, (bits.Len64(uint64(n-1))+1)/2) // narrower halves mix poorly
	mask := uint64(1)<<half - 1
	for x := uint64(i % n); ; {
		left, right := x>>half, x&mask
		for round := range uint64(rounds) {
			left, right = right, left^mix(key+(right*rounds+round)*golden)&mask
		}
		x = left<<half | right
		if x < uint64(n) {
			return int64(x)
		}
	}
}

const golden = 0x9e3779b97f4a7c15

// mix is one step of SplitMix64.
func mix(x uint64) uint64 {
	x += golden
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
