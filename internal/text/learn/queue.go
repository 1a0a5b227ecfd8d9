package learn

import (
	"cmp"
	"container/heap"
)

const blockPairs = 1 << 12

// A queue holds the pairs, commonest first. A count only falls once its pair is queued, so it is put right on reaching the top.
type queue struct {
	blocks    []*[blockPairs]pair // not one slice, whose growth would double the peak memory
	pairCount int32
	entries   []entry
}

type entry struct {
	count int64
	pair  int32
}

func (q *queue) pair(id int32) *pair { return &q.blocks[id/blockPairs][id%blockPairs] }

func (q *queue) newPair(left, right int32) int32 {
	id := q.pairCount
	if q.pairCount++; id%blockPairs == 0 {
		q.blocks = append(q.blocks, new([blockPairs]pair))
	}
	*q.pair(id) = pair{left: left, right: right}
	return id
}

func (q *queue) enqueueFrom(first int32) {
	for id := first; id < q.pairCount; id++ {
		if count := q.pair(id).count; count > 0 {
			heap.Push(q, entry{count, id})
		}
	}
}

// takeBest removes the commonest pair and returns it, or 0.
func (q *queue) takeBest() int32 {
	for len(q.entries) > 0 {
		top := heap.Pop(q).(entry)
		if count := q.pair(top.pair).count; count == top.count {
			return top.pair
		} else if count > 0 {
			heap.Push(q, entry{count, top.pair})
		}
	}
	return 0
}

// Less breaks ties in favour of the earlier tokens.
func (q *queue) Less(i, j int) bool {
	if a, b := q.entries[i].count, q.entries[j].count; a != b {
		return a > b
	}
	a, b := q.pair(q.entries[i].pair), q.pair(q.entries[j].pair)
	return cmp.Or(a.left-b.left, a.right-b.right) < 0
}

func (q *queue) Len() int      { return len(q.entries) }
func (q *queue) Swap(i, j int) { q.entries[i], q.entries[j] = q.entries[j], q.entries[i] }
func (q *queue) Push(e any)    { q.entries = append(q.entries, e.(entry)) }

func (q *queue) Pop() any {
	last := q.entries[len(q.entries)-1]
	q.entries = q.entries[:len(q.entries)-1]
	return last
}
