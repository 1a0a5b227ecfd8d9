// Package bpe turns one word into tokens by byte-pair encoding. The order of the merges decides, and
// the ids may be in any order.
package bpe

import (
	"hash/maphash"
	"math"
	"math/bits"
	"sync/atomic"
)

// None is the id of a token that is not there.
const None = -1

// Options say what a model does beyond merging.
type Options struct {
	WholeWords  bool  // a word that is a token is that token, whatever the merges would give
	Unknown     int32 // stands for a byte that has no token; with None the byte is dropped
	FuseUnknown bool  // a run of such bytes gives one token
}

// A Model is a vocabulary and its merges. Once they are added it is safe for concurrent use.
type Model struct {
	options Options
	text    []byte   // every token's bytes
	ends    []uint32 // in text, by id, after a 0
	byteIDs [256]int32

	// Both tables are open-addressed, and at most half full.
	seed    maphash.Seed
	words   []int32 // id+1, by the hash of the token's bytes
	pairs   []pair
	shift   uint    // of a pair's hash
	results []int32 // by rank

	// Most words are one token. Whether its merges would give that token is found out once.
	whole []atomic.Int32 // by id: 1 if so, -1 if not
}

type pair struct {
	left, right int32
	rank        uint32 // from 1
}

const (
	noRank      = math.MaxUint32
	goldenRatio = 0x9e3779b97f4a7c15 // spreads pairs over their table
)

// New returns a model with room for so many tokens and merges.
func New(tokens, merges int, options Options) *Model {
	m := &Model{
		options: options, seed: maphash.MakeSeed(), ends: make([]uint32, 1, tokens+1), results: make([]int32, 0, merges),
		words: make([]int32, 2<<bits.Len(uint(tokens))), pairs: make([]pair, 2<<bits.Len(uint(merges))), whole: make([]atomic.Int32, tokens),
	}
	m.shift = uint(64 - bits.Len(uint(len(m.pairs)-1)))
	for b := range m.byteIDs {
		m.byteIDs[b] = None
	}
	return m
}

// AddToken adds the next id. Unless it is inWords, it is only decoded.
func (m *Model) AddToken(token []byte, inWords bool) {
	id := int32(m.Size())
	m.text = append(m.text, token...)
	m.ends = append(m.ends, uint32(len(m.text)))
	if !inWords {
		return
	}
	if len(token) == 1 {
		m.byteIDs[token[0]] = id
	}
	mask := uint64(len(m.words) - 1)
	i := maphash.Bytes(m.seed, token) & mask
	for m.words[i] != 0 {
		i = (i + 1) & mask
	}
	m.words[i] = id + 1
}

// AddMerge adds the merge that comes after all so far. If the pair is listed twice, the later place counts.
func (m *Model) AddMerge(left, right, result int32) {
	m.results = append(m.results, result)
	*m.slot(left, right) = pair{left, right, uint32(len(m.results))}
}

// Size returns the number of ids.
func (m *Model) Size() int { return len(m.ends) - 1 }

// Token returns the bytes of an id below Size, which must not be changed.
func (m *Model) Token(id int32) []byte { return m.text[m.ends[id]:m.ends[id+1]] }

// slot returns the entry of a pair, or the empty one where it would go.
func (m *Model) slot(left, right int32) *pair {
	for i := (uint64(left)<<24 ^ uint64(right)) * goldenRatio >> (m.shift & 63); ; i = (i + 1) & uint64(len(m.pairs)-1) {
		if p := &m.pairs[i]; p.left == left && p.right == right || p.rank == 0 {
			return p
		}
	}
}

// rank returns the place of a pair's merge from 0, or noRank.
func (m *Model) rank(left, right int32) uint32 { return m.slot(left, right).rank - 1 }

func (m *Model) find(word string) int32 {
	mask := uint64(len(m.words) - 1)
	for i := maphash.String(m.seed, word) & mask; ; i = (i + 1) & mask {
		if id := m.words[i] - 1; id == None || string(m.Token(id)) == word {
			return id
		}
	}
}

// Append appends the ids of one word.
func (m *Model) Append(ids []int32, word string) []int32 {
	if len(word) == 1 && m.byteIDs[word[0]] != None {
		return append(ids, m.byteIDs[word[0]])
	}
	id := m.find(word)
	if id == None {
		return m.appendMerged(ids, word)
	}
	whole := m.whole[id].Load()
	if whole > 0 || m.options.WholeWords {
		return append(ids, id)
	}
	start := len(ids)
	ids = m.appendMerged(ids, word)
	if whole == 0 {
		whole = -1
		if len(ids) == start+1 && ids[start] == id {
			whole = 1
		}
		m.whole[id].Store(whole)
	}
	return ids
}

// Merges returns the merges in order, each as its left and right token and their result. No pair may have been added twice.
func (m *Model) Merges() [][3]int32 {
	merges := make([][3]int32, len(m.results))
	for _, p := range m.pairs {
		if p.rank != 0 {
			merges[p.rank-1] = [3]int32{p.left, p.right, m.results[p.rank-1]}
		}
	}
	return merges
}
