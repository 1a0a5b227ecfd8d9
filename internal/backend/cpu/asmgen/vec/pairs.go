package vec

import (
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
)

// vexPairs stands for AVX-VNNI's VPDPWSSD. Go's assembler has only the AVX-512 encoding of that name.
const vexPairs = "VPDPWSSD_VEX"

// HasPairs reports whether the target has [Vec.AccumulatePairs].
func (t *Target) HasPairs() bool { return t.arch == "amd64" }

// VNNIFunc is Func for a kernel that only a processor with VNNI may run: AVX-VNNI beside AVX2, or AVX-512 VNNI.
func (t *Target) VNNIFunc(field, signature string, body func(k *Kernel)) {
	t.Func(field, signature, func(k *Kernel) {
		k.p.vnni = true
		body(k)
	})
}

// AccumulatePairs takes each lane of x and y as two int16, and adds both products to the int32 in v.
// Without VNNI it needs a spare register.
func (v Vec) AccumulatePairs(x, y Vec) {
	switch p := v.k.p; {
	case !p.vnni:
		p.emit("VPADDD", p.define(vector, "VPMADDWD", y.r, x.r), v.r, v.r)
	case v.k.Lanes == 8:
		p.emit(vexPairs, y.r, x.r, v.r)
	default:
		p.emit("VPDPWSSD", y.r, x.r, v.r)
	}
}

// PrefetchFar asks for m's cache line in the second-level cache, on x86. Any address is safe.
func (m Mem) PrefetchFar() { m.k.p.emit("PREFETCHT1", m.address) }

// encodeVEXPairs spells out VEX.256.66.0F38.W0 52 /r.
func encodeVEXPairs(in instruction) []*ir.Instruction {
	number := func(i int) uint32 { return uint32(in.args[i].(*register).number) }
	second, first, sum := number(0), number(1), number(2)
	high := 0xe2 ^ sum>>3<<7 ^ second>>3<<5
	return []*ir.Instruction{
		{Opcode: "LONG", Operands: []operand.Op{operand.U32(0xc4 | high<<8 | (0x7d^first<<3)<<16 | 0x52<<24)}},
		{Opcode: "BYTE", Operands: []operand.Op{operand.U8(0xc0 | sum&7<<3 | second&7)}},
	}
}
