package vec

// Span is the elements of one turn of [Kernel.Each]: a whole vector, or fewer at the end.
type Span struct {
	Slot int // which of an unrolled turn's vectors this is, for choosing among several sums

	k     *Kernel
	start Int
	count Int       // of a partial span
	part  *register // nil for a whole vector
}

// Each runs body over n ≥ 0 elements, a vector at a time. It calls body twice while generating: for the whole
// vectors, and for a last partial one, which touches no memory past the end.
func (k *Kernel) Each(n Int, body func(at Span)) { k.EachUnrolled(n, 1, body) }

// EachUnrolled is Each with several vectors a turn, a power of two. Those left over go singly, in slot 0.
func (k *Kernel) EachUnrolled(n Int, vectors int, body func(at Span)) {
	k.eachTurn(n, vectors, eachSpan(body))
}

// EachPaired is Each for a long chain of dependent operations, which would fill the processor's queues with waiting
// work. It interleaves compute for two vectors, at twice the registers, and then calls finish on each in order.
// compute may not branch or change a value from outside.
func (k *Kernel) EachPaired(n Int, compute func(at Span) Vec, finish func(at Span, v Vec)) {
	k.eachTurn(n, 2, func(spans []Span) {
		if len(spans) == 1 {
			finish(spans[0], compute(spans[0]))
			return
		}
		var first, second Vec
		k.p.interleave(func() { first = compute(spans[0]) }, func() { second = compute(spans[1]) })
		finish(spans[0], first)
		finish(spans[1], second)
	})
}

// EachWhole is EachUnrolled for an n that is a whole number of vectors.
func (k *Kernel) EachWhole(n Int, vectors int, body func(at Span)) {
	k.wholeTurns(n, vectors, eachSpan(body))
}

func eachSpan(body func(at Span)) func([]Span) {
	return func(spans []Span) {
		for _, at := range spans {
			body(at)
		}
	}
}

func (k *Kernel) eachTurn(n Int, vectors int, turn func(spans []Span)) {
	i := k.wholeTurns(n, vectors, turn)
	k.If(i.Less(n), func() {
		count := n.Minus(i)
		turn([]Span{{k: k, start: i, count: count, part: k.m.firstLanes(count.r)}})
	})
}

// wholeTurns returns where the whole vectors end.
func (k *Kernel) wholeTurns(n Int, vectors int, turn func(spans []Span)) Int {
	i := k.NewInt(0)
	whole := func(vectors int) {
		k.While(i.Less(n.RoundDown(vectors*k.Lanes)), func() {
			spans := make([]Span, vectors)
			for slot := range spans {
				spans[slot] = Span{Slot: slot, k: k, start: i}
			}
			turn(spans)
			i.Inc(vectors * k.Lanes)
		})
	}
	if vectors > 1 {
		whole(vectors)
	}
	whole(1)
	return i
}

// In returns the place of the span's first element in the array at p.
func (s Span) In(p Ptr) Mem { return p.Index(s.start).Plus(s.Slot * s.k.Lanes) }

// Start returns the index of the span's first element.
func (s Span) Start() Int { return s.start.Plus(s.Slot * s.k.Lanes) }

// Load reads the span from the array at p. Lanes past the end are 0.
func (s Span) Load(p Ptr) Vec {
	if s.part == nil {
		return s.In(p).Load()
	}
	return Vec{s.k, s.k.m.loadPart(s.In(p).address, s.part)}
}

// LoadBFloat16 reads and widens a span of [Kernel.EachWhole] from an array of bfloat16 at p.
// Elsewhere such a pointer counts pairs of them.
func (s Span) LoadBFloat16(p Ptr) Vec {
	at := address{base: p.r, index: s.start.r, offset: s.Slot * s.k.Lanes * elementBytes / 2, narrow: true}
	return Vec{s.k, s.k.m.loadHalves(at)}.ShiftLeft(16)
}

// Store writes the span to the array at p.
func (s Span) Store(p Ptr, v Vec) {
	if s.part == nil {
		s.In(p).Store(v)
		return
	}
	s.k.m.storePart(s.In(p).address, v.r, s.part)
}

// Put writes the span to the array at p, adding what is there if add holds.
func (s Span) Put(p Ptr, v Vec, add Cond) {
	v = v.Copy()
	s.k.If(add, func() { v.Set(v.Add(s.Load(p))) })
	s.Store(p, v)
}

// Pad returns v with fill in the lanes past the end, so that they don't disturb a sum or a maximum.
func (s Span) Pad(v Vec, fill float32) Vec {
	if s.part == nil {
		return v
	}
	return s.k.LaneNumbers().IntLess(s.count.Broadcast()).Choose(v, s.k.Const(fill))
}
