package bpe

// merge appends the ids of word, using only tokens below the id limit. It joins the pair with the
// lowest id first, and the leftmost of equals, as tiktoken does, but in O(n log n) time.
func (v *Vocabulary) merge(ids []int32, word string, limit int) []int32 {
	const none = -1
	// A part is identified by the offset of its first byte. next and previous link the parts that remain.
	next, previous := make([]int32, len(word)), make([]int32, len(word))
	for i := range next {
		next[i], previous[i] = int32(i+1), int32(i-1)
	}
	pairs := make(pairHeap, 0, len(word))
	pairEnd := func(start int32) int32 {
		if start < 0 || next[start] == none || int(next[start]) == len(word) {
			return none
		}
		return next[next[start]]
	}
	pushPair := func(start int32) {
		if end := pairEnd(start); end != none {
			if id, ok := v.ids[word[start:end]]; ok && id < limit {
				pairs.push(id, start)
			}
		}
	}
	for i := range next {
		pushPair(int32(i))
	}
	for len(pairs) > 0 {
		id, start := pairs.pop()
		end := pairEnd(start)
		if end == none || int(end-start) != len(v.tokens[id]) {
			continue // one of the two parts has since been joined to another
		}
		next[next[start]], next[start] = none, end
		if int(end) < len(word) {
			previous[end] = start
		}
		pushPair(previous[start])
		pushPair(start)
	}
	for start := 0; start < len(word); start = int(next[start]) {
		ids = append(ids, int32(v.ids[word[start:next[start]]]))
	}
	return ids
}

// pairHeap is a min-heap of (id, start) pairs. container/heap would allocate for each one.
type pairHeap []uint64

func (h *pairHeap) push(id int, start int32) {
	s := append(*h, uint64(id)<<32|uint64(start))
	for i := len(s) - 1; i > 0 && s[i] < s[(i-1)/2]; i = (i - 1) / 2 {
		s[i], s[(i-1)/2] = s[(i-1)/2], s[i]
	}
	*h = s
}

func (h *pairHeap) pop() (id int, start int32) {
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
	return int(top >> 32), int32(uint32(top))
}
