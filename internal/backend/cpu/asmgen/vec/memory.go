package vec

// Ptr is the address of a 4-byte element, in a register.
type Ptr struct {
	k *Kernel
	r *register
}

// Mem names an element in memory: a pointer, perhaps an index, and a constant. It takes no register of its own.
type Mem struct {
	k *Kernel
	address
}

// At names p[n].
func (p Ptr) At(n int) Mem { return Mem{p.k, address{base: p.r, offset: n * elementBytes}} }

// Index names p[i].
func (p Ptr) Index(i Int) Mem { return Mem{p.k, address{base: p.r, index: i.r}} }

// Copy returns a new pointer to the same element.
func (p Ptr) Copy() Ptr { return Ptr{p.k, copyOf(p.k.m, p.r)} }

// Plus returns a new pointer, n elements on.
func (p Ptr) Plus(n Operand) Ptr {
	if n, ok := unwrap(n).(int); ok {
		return p.At(n).Ptr()
	}
	return p.Index(n.(Int)).Ptr()
}

// Advance moves p on by n elements.
func (p Ptr) Advance(n Operand) { p.k.m.move(p.r, p.Plus(n).r) }

// Plus names the element that is n further on.
func (m Mem) Plus(n int) Mem {
	m.offset += n * elementBytes
	return m
}

// Ptr returns a new pointer to m.
func (m Mem) Ptr() Ptr { return Ptr{m.k, m.k.m.addressOf(m.address)} }

// Load reads a whole vector. No alignment is needed.
func (m Mem) Load() Vec { return Vec{m.k, m.k.m.load(m.address, m.k.Lanes*elementBytes)} }

// Store writes a whole vector.
func (m Mem) Store(v Vec) { m.k.m.store(m.address, v.r, m.k.Lanes*elementBytes) }

// StoreFirst writes v's first lane alone.
func (m Mem) StoreFirst(v Vec) { m.k.m.store(m.address, v.r, elementBytes) }

// AddFour adds v's first four lanes to the elements from m on.
func (m Mem) AddFour(v Vec) {
	const bytes = 4 * elementBytes
	m.k.m.store(m.address, v.Add(Vec{m.k, m.k.m.load(m.address, bytes)}).r, bytes)
}

// Broadcast reads one element into every lane.
func (m Mem) Broadcast() Vec { return Vec{m.k, m.k.m.broadcast(m.address)} }

// Factor is a value that serves only in [Vec.AccumulateScaled]. NEON loads it more cheaply than a broadcast.
type Factor struct{ r *register }

// Factor reads one element as a multiplier. It takes a vector register.
func (m Mem) Factor() Factor { return Factor{m.k.m.factor(m.address)} }

// Int32 reads an int32, such as an index.
func (m Mem) Int32() Int { return Int{m.k, m.k.m.loadInt32(m.address)} }

// Prefetch asks for m's cache line. Any address is safe.
func (m Mem) Prefetch() { m.k.m.prefetch(m.address) }

// CopyFrom copies n elements from src, with the widest moves that fit and no masks.
func (m Mem) CopyFrom(src Mem, n int) {
	for done, width := 0, m.k.Lanes; done < n; done += width {
		for width > n-done {
			width /= 2
		}
		v := m.k.m.load(src.Plus(done).address, width*elementBytes)
		m.k.m.store(m.Plus(done).address, v, width*elementBytes)
	}
}
