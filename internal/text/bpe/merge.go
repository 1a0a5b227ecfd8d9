package bpe

import "slices"

// shortWord is the number of bytes up to which searching all pairs beats a heap.
const shortWord = 64

// appendMerged starts from a word's bytes, and joins the pair with the lowest rank, and the leftmost
// of equals, until none has a merge.
func (m *Model) appendMerged(ids []int32, word string) []int32 {
	start := len(ids)
	ids = slices.Grow(ids, len(word))
	for i := range len(word) {
		if id := m.byteIDs[word[i]]; id != None {
			ids = append(ids, id)
		} else if fused := m.options.FuseUnknown && i > 0 && m.byteIDs[word[i-1]] == None; !fused && m.options.Unknown != None {
			ids = append(ids, m.options.Unknown)
		}
	}
	switch parts := ids[start:]; {
	case len(parts) < 2:
		return ids
	case len(parts) <= shortWord:
		return ids[:start+m.mergeShort(parts)]
	default:
		return ids[:start+m.mergeLong(parts)]
	}
}

// mergeShort merges parts in place, and returns how many are left.
func (m *Model) mergeShort(parts []int32) int {
	var buffer [shortWord]uint32
	ranks := buffer[:len(parts)-1] // of each part with the next
	for i := range ranks {
		ranks[i] = m.rank(parts[i], parts[i+1])
	}
	for len(ranks) > 0 {
		best := uint64(noRank) << 32
		for i, rank := range ranks {
			best = min(best, uint64(rank)<<32|uint64(i))
		}
		if best>>32 == noRank {
			break
		}
		at := int(uint32(best))
		parts[at] = m.results[best>>32]
		for i := at + 1; i < len(ranks); i++ {
			parts[i], ranks[i-1] = parts[i+1], ranks[i]
		}
		ranks = ranks[:len(ranks)-1]
		if at > 0 {
			ranks[at-1] = m.rank(parts[at-1], parts[at])
		}
		if at < len(ranks) {
			ranks[at] = m.rank(parts[at], parts[at+1])
		}
	}
	return len(ranks) + 1
}

// mergeLong is mergeShort in O(n log n) time.
func (m *Model) mergeLong(parts []int32) int {
	// next and previous link the parts that remain. One that has been joined to its left is None.
	end := int32(len(parts))
	next, previous := make([]int32, end), make([]int32, end)
	for i := range end {
		next[i], previous[i] = i+1, i-1
	}
	rankAt := func(i int32) uint32 {
		if i < 0 || parts[i] == None || next[i] == end {
			return noRank
		}
		return m.rank(parts[i], parts[next[i]])
	}
	pairs := make(pairHeap, 0, end)
	push := func(i int32) {
		if rank := rankAt(i); rank != noRank {
			pairs.push(rank, i)
		}
	}
	for i := range end {
		push(i)
	}
	for len(pairs) > 0 {
		rank, i := pairs.pop()
		if rankAt(i) != rank {
			continue // one of the two has since been joined to another
		}
		parts[i], parts[next[i]] = m.results[rank], None
		next[i] = next[next[i]]
		if next[i] != end {
			previous[next[i]] = i
		}
		push(previous[i])
		push(i)
	}
	return len(slices.DeleteFunc(parts, func(id int32) bool { return id == None }))
}

// pairHeap is a min-heap of (rank, start) pairs. container/heap would allocate for each one.
type pairHeap []uint64

func (h *pairHeap) push(rank uint32, start int32) {
	s := append(*h, uint64(rank)<<32|uint64(start))
	for i := len(s) - 1; i > 0 && s[i] < s[(i-1)/2]; i = (i - 1) / 2 {
		s[i], s[(i-1)/2] = s[(i-1)/2], s[i]
	}
	*h = s
}

func (h *pairHeap) pop() (rank uint32, start int32) {
	s := *h
	top := s[0]
	s[0], s = s[len(s)-1], s[:len(s)-1]
	for i, child := 0, 1; child < len(s); i, child = child, 2*child+1 {
		if child+1 < len(s) && s[child+1] < s[child] {
			child++
		}
		if s[i] <= s[child] {
			break
		}
		s[i], s[child] = s[child], s[i]
	}
	*h = s
	return uint32(top >> 32), int32(uint32(top))
}
