package ptx

import (
	"encoding/binary"
	"math"
	"math/big"
	"math/rand/v2"
	"testing"
)

func TestInstructions(t *testing.T) {
	for body, want := range map[string]uint64{
		"mul.hi.s32 %r0, -2, 0x40000000;":                                        0xffffffff,
		"mul.hi.u64 %d0, -1, -1;":                                                0xfffffffffffffffe,
		"mul.hi.s64 %d0, -1, -1;":                                                0,
		"mul.wide.s32 %d0, 0xffffffff, 2;":                                       0xfffffffffffffffe,
		"mad.wide.u32 %d0, -1, 2, 3;":                                            0x200000001,
		"div.s32 %r0, -7, 2;":                                                    0xfffffffd,
		"rem.s32 %r0, -7, 2;":                                                    0xffffffff,
		"div.u32 %r0, -2, 2;":                                                    0x7fffffff,
		"min.s32 %r0, 0x80000000, 1;":                                            0x80000000,
		"max.u32 %r0, -1, 1;":                                                    0xffffffff,
		"shr.s32 %r0, 0x80000000, 40;":                                           0xffffffff,
		"shr.u32 %r0, -1, 28;":                                                   15,
		"bfe.s32 %r0, 0xf00, 8, 4;":                                              0xffffffff,
		"bfi.b64 %d0, 5, 0xff00000007, 32, 32;":                                  0x500000007,
		"bfind.shiftamt.u32 %r0, 0x10;":                                          27,
		"bfind.u32 %r0, 0;":                                                      0xffffffff,
		"brev.b32 %r0, 3;":                                                       0xc0000000,
		"clz.b32 %r0, 1;":                                                        31,
		"shf.l.wrap.b32 %r0, 0xa0000000, 1, 36;":                                 0x1a,
		"prmt.b32 %r0, 0x33221180, 0x77665544, 0x8740;":                          0xff774480,
		"mov.b64 %d0, {-1, 2};":                                                  0x2ffffffff,
		"mov.b64 {_, %r0}, 0x200000001;":                                         2,
		"setp.lt.s16 %p1, 0x8000, 0; selp.b32 %r0, 1, 2, %p1;":                   1,
		"setp.ne.f32 %p1, 0f7fc00000, %t; selp.b32 %r0, 1, 2, %p1;":              2,
		"setp.ltu.f32 %p1, 0f7fc00000, %t; selp.b32 %r0, 1, 2, %p1;":             1,
		"max.f32 %r0, 0f7fc00000, 0f3f800000;":                                   0x3f800000,
		"sub.rm.f32 %r0, 0f3f800000, 0f3f800000;":                                0x80000000,
		"div.rz.f32 %r0, 0f3f800000, 0f40400000;":                                0x3eaaaaaa,
		"mul.rz.f32 %r0, 0f7f000000, 0f7f000000;":                                0x7f7fffff,
		"fma.rn.f32 %r0, 0f3f800800, 0f3f800800, 0f00000001;":                    0x3f801001, // Rounding twice would end in 0.
		"ex2.approx.ftz.f32 %r0, 0fc3020000;":                                    0,
		"ex2.approx.f32 %r0, 0fc3020000;":                                        0x80000,
		"lg2.approx.f32 %r0, 0f41000000;":                                        0x40400000,
		"cvt.rn.bf16x2.f32 %r0, 0f3f808000, 0f3f818000;":                         0x3f803f82,
		"cvt.rn.f16x2.f32 %r0, 0f477ff000, 0f33800000;":                          0x7c000001,
		"cvt.f32.f16 %r0, 0xbc00;":                                               0xbf800000,
		"cvt.rni.s32.f32 %r0, 0f40200000;":                                       2,
		"cvt.rmi.s32.f32 %r0, 0fbf000000;":                                       0xffffffff,
		"cvt.rzi.s32.f32 %r0, 0f7f800000;":                                       0x7fffffff,
		"cvt.rn.f32.s64 %r0, 0x4000004000000001;":                                0x5e800001,
		"cvt.sat.f32.f32 %r0, 0f7fc00000;":                                       0,
		"cvt.sat.u8.s32 %r0, 300;":                                               255,
		"cvt.s64.s32 %d0, 0x80000000;":                                           0xffffffff80000000,
		"mov.u64 %d1, table; ld.global.nc.u32 %r0, [%d1+4];":                     8,
		"cvta.shared.u64 %d1, tile; st.u8 [%d1], 255; ld.shared.s8 %r0, [tile];": 0xffffffff,
	} {
		// A case sets %r0 or %d0.
		data, err := launch(t, "mov.b32 %r0, 0; mov.b64 %d0, 0;"+body+"cvt.u64.u32 %d1, %r0; or.b64 %d0, %d0, %d1; st.global.u64 [%g], %d0;", 1, 1)
		if got := binary.LittleEndian.Uint64(data); err != nil || got != want {
			t.Errorf("%s got %#x, %v, want %#x", body, got, err, want)
		}
	}
}

func TestFMARoundsOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	// Few digits make ties common.
	draw := func() float32 {
		return float32(math.Ldexp(float64(random.IntN(1<<13)-1<<12)*2+1, random.IntN(80)-40))
	}
	exact := func(x float32) *big.Float { return big.NewFloat(float64(x)).SetPrec(400) }
	for _, name := range []string{"rn", "rz", "rm", "rp"} {
		k, memory := build(t, "ld.global.v4.f32 {%r0, %r1, %r2, _}, [%g]; fma."+name+".f32 %r0, %r0, %r1, %r2; st.global.f32 [%g], %r0;"), NewMemory()
		at := memory.Alloc(16)
		data, _ := memory.Write(at, 16)
		for range 2000 {
			a, b, c := draw(), draw(), draw()
			copy(data, pack(singleBits(a)|singleBits(b)<<32, singleBits(c)))
			err := k.Run(memory, 1, 1, pack(at))
			want, _ := new(big.Float).SetPrec(24).SetMode(roundings[name]).Add(exact(0).Mul(exact(a), exact(b)), exact(c)).Float32()
			if got := single(binary.LittleEndian.Uint64(data)); err != nil || got != want {
				t.Fatalf("fma.%s of %x, %x, %x: got %x, %v, want %x", name, a, b, c, got, err, want)
			}
		}
	}
}
