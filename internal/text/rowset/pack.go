package rowset

import (
	"cmp"
	"slices"
)

// exactRoom is the room in a row from which on the best filling is searched for.
const exactRoom = 512

// A Packing puts examples whole into rows.
type Packing struct {
	members []int32 // the examples, row after row
	ends    []int32 // of each row, in members
}

// Len returns the number of rows.
func (p Packing) Len() int { return len(p.ends) }

// Row returns the examples of a row.
func (p Packing) Row(i int) []int32 {
	if i == 0 {
		return p.members[:p.ends[0]]
	}
	return p.members[p.ends[i-1]:p.ends[i]]
}

// A pile is the examples of one size that are in no row yet.
type pile struct {
	size     int
	examples []int32
	taken    int // by the row that is being planned
}

// Pack fills rows of seq tokens with examples of the given sizes, and leaves out those of size 0.
// Each row starts with the longest that is left. The seed chooses among examples of one size.
func Pack(sizes []int32, seq int, seed uint64) (p Packing) {
	bySize := map[int32]*pile{}
	var piles []*pile
	for i := range sizes {
		example := Shuffle(^seed, int64(len(sizes)), int64(i))
		size := sizes[example]
		if size == 0 {
			continue
		}
		if bySize[size] == nil {
			bySize[size] = &pile{size: int(size)}
			piles = append(piles, bySize[size])
		}
		bySize[size].examples = append(bySize[size].examples, int32(example))
	}
	slices.SortFunc(piles, func(a, b *pile) int { return cmp.Compare(b.size, a.size) })

	for len(piles) > 0 {
		plan := planRow(piles, seq)
		// A plan is used for as long as its piles last, so there are few to make however many examples there are.
		for !slices.ContainsFunc(plan, func(from *pile) bool { return len(from.examples) < from.taken }) {
			for _, from := range plan {
				p.members, from.examples = append(p.members, from.examples[0]), from.examples[1:]
			}
			p.ends = append(p.ends, int32(len(p.members)))
		}
		for _, from := range plan {
			from.taken = 0
		}
		piles = slices.DeleteFunc(piles, func(from *pile) bool { return len(from.examples) == 0 })
	}
	return p
}

// planRow returns the pile of each example of the next row. The piles are in order of size, the largest first.
func planRow(piles []*pile, room int) (plan []*pile) {
	take := func(from *pile) { plan, room, from.taken = append(plan, from), room-from.size, from.taken+1 }
	take(piles[0])
	for _, from := range piles {
		for room > exactRoom && from.size <= room && from.taken < len(from.examples) {
			take(from)
		}
	}

	// The subset sum. last[n] is the pile that completes a sum of n, and uses[n] how often it is in that sum.
	most := min(room, exactRoom)
	var (
		last [exactRoom + 1]*pile
		uses [exactRoom + 1]int
	)
	for _, from := range piles {
		for n := from.size; n <= most && last[most] == nil; n++ {
			rest, count := n-from.size, 1
			if last[rest] == from {
				count += uses[rest]
			}
			if last[n] == nil && (rest == 0 || last[rest] != nil) && from.taken+count <= len(from.examples) {
				last[n], uses[n] = from, count
			}
		}
	}
	for most > 0 && last[most] == nil {
		most--
	}
	for ; most > 0; most -= last[most].size {
		take(last[most])
	}
	return plan
}
