package learn

// A merger joins the commonest pair of tokens, again and again. A merge visits only the places where its pair stands.
type merger struct {
	cells  []cell  // one for each byte of each word
	counts []int64 // by word
	queue          // with the pairs
	// A new pair always has the newest token on one side, so it is found by the token on its other side.
	byLeft, byRight []int32
}

// A cell describes the token that starts at its byte.
type cell struct {
	pair       int32 // that it makes with the next token; 0 if it is its word's last, or no token starts here
	word       int32
	size, back uint8 // its length, and that of the token before it or 0
}

type pair struct {
	left, right int32
	count       int64
	places      []int32 // the cells that have had it, in order
}

func newMerger(words []word) *merger {
	var ids [256]int32
	for id, b := range alphabet() {
		ids[b[0]] = int32(id)
	}
	size := 0
	for _, w := range words {
		size += len(w.text)
	}
	m := &merger{cells: make([]cell, 0, size), counts: make([]int64, len(words)), byLeft: make([]int32, 256), byRight: make([]int32, 256)}
	m.newPair(0, 0)
	var ofBytes [256][256]int32
	for i, w := range words {
		m.counts[i] = w.count
		for at := range len(w.text) {
			m.cells = append(m.cells, cell{word: int32(i), size: 1, back: uint8(min(at, 1))})
			if at > 0 {
				left, right := ids[w.text[at-1]], ids[w.text[at]]
				m.set(int32(len(m.cells)-2), m.find(&ofBytes[left][right], 1, left, right))
			}
		}
	}
	m.enqueueFrom(1)
	return m
}

// mergeBest makes the next token, and returns its halves. It fails when no pair is left.
func (m *merger) mergeBest() (left, right int32, ok bool) {
	best := m.takeBest()
	if best == 0 {
		return 0, 0, false
	}
	token, first := int32(len(m.byLeft)), m.pairCount
	m.byLeft, m.byRight = append(m.byLeft, 0), append(m.byRight, 0)
	for _, at := range m.pair(best).places {
		here := &m.cells[at]
		if here.pair != best {
			continue
		}
		if here.back > 0 {
			previous := at - int32(here.back)
			other := m.pair(m.cells[previous].pair).left
			m.set(previous, m.find(&m.byLeft[other], first, other, token))
		}
		second, following := at+int32(here.size), int32(0)
		here.size += m.cells[second].size
		if old := m.cells[second].pair; old != 0 {
			other := m.pair(old).right
			following = m.find(&m.byRight[other], first, token, other)
			m.cells[at+int32(here.size)].back = here.size
		}
		m.set(second, 0)
		m.set(at, following)
	}
	m.enqueueFrom(first)
	return m.pair(best).left, m.pair(best).right, true
}

// find returns the pair in slot, having made it anew if what is there is older than first.
func (m *merger) find(slot *int32, first, left, right int32) int32 {
	if *slot < first {
		*slot = m.newPair(left, right)
	}
	return *slot
}

// set gives a cell another pair, or none.
func (m *merger) set(at, id int32) {
	c := &m.cells[at]
	if c.pair != 0 {
		old := m.pair(c.pair)
		if old.count -= m.counts[c.word]; old.count == 0 {
			old.places = nil
		}
	}
	if c.pair = id; id != 0 {
		p := m.pair(id)
		p.count, p.places = p.count+m.counts[c.word], append(p.places, at)
	}
}
