package rowset

import (
	"sync"

	"gonum.org/v1/gonum/mathext/prng"
)

// LLMC is the order in which one process of llm.c takes batches. It is safe for concurrent use.
// Its generator can't jump, so an earlier place is reached by replaying from the start.
type LLMC struct {
	batches []int // in each shard, at least 1
	rank    int

	mu                sync.Mutex
	random            *prng.MT19937
	shards            []int32 // this epoch's order
	visits            int
	current, previous visit // two, since callers in step with each other may straddle a shard's end
}

// A visit is one pass over one shard.
type visit struct {
	first int64 // the place of order[0]
	shard int
	order []int32
}

func (v visit) end() int64 { return v.first + int64(len(v.order)) }

// NewLLMC returns the shuffled order of a rank, over shards with the given numbers of batches.
func NewLLMC(batches []int, rank int) *LLMC {
	return &LLMC{batches: batches, rank: rank}
}

// At returns the shard, and the batch in it, that the process takes at place i.
func (l *LLMC) At(i int64) (shard, batch int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.random == nil || i < l.previous.first {
		l.random = prng.NewMT19937()
		l.random.Seed(uint64(42 + l.rank))
		l.shards, l.visits, l.current, l.previous = identity(len(l.batches)), 0, visit{}, visit{}
	}
	for i >= l.current.end() {
		if l.visits%len(l.shards) == 0 {
			l.permute(l.shards)
		}
		next := int(l.shards[l.visits%len(l.shards)])
		l.previous, l.current = l.current, visit{l.current.end(), next, identity(l.batches[next])}
		l.permute(l.current.order)
		l.visits++
	}
	v := l.current
	if i < v.first {
		v = l.previous
	}
	return v.shard, int(v.order[i-v.first])
}

func (l *LLMC) permute(s []int32) {
	for i := len(s) - 1; i > 0; i-- {
		j := l.random.Uint32() % uint32(i+1)
		s[i], s[j] = s[j], s[i]
	}
}

func identity(n int) []int32 {
	s := make([]int32, n)
	for i := range s {
		s[i] = int32(i)
	}
	return s
}
