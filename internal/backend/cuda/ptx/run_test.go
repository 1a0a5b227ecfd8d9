package ptx

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
)

// In the frame, %t is the thread, %g points to 1024 unset global bytes and %s to as many shared ones.
// %gt and %st point to the thread's word of each, and %p0 holds in thread 0 alone.
const frame = `.version 8.0
.global .align 4 .u32 table[3] = {7, 8};
.visible .entry k(.param .u64 out) .maxntid 128, 1, 1 {
.reg .pred %%p<4>; .reg .b32 %%r<9>, %%t, %%s, %%st; .reg .b64 %%d<9>, %%g, %%gt;
.shared .align 16 .b8 tile[1024]; .local .align 4 .b8 stack[8];
ld.param.u64 %%g, [out]; mov.u32 %%t, %%tid.x; mov.u32 %%s, tile; setp.eq.u32 %%p0, %%t, 0;
mad.wide.u32 %%gt, %%t, 4, %%g; mad.lo.u32 %%st, %%t, 4, %%s;
%s
}`

func build(t testing.TB, body string) *Kernel {
	t.Helper()
	module, err := Parse(fmt.Sprintf(frame, body))
	if err != nil {
		t.Fatal(err)
	}
	return module.Kernel("k")
}

func pack(addresses ...uint64) []byte {
	packed, _ := binary.Append(nil, binary.LittleEndian, addresses)
	return packed
}

func launch(t testing.TB, body string, blocks, threads int) ([]byte, error) {
	t.Helper()
	memory := NewMemory()
	out := memory.Alloc(1024)
	err := build(t, body).Run(memory, blocks, threads, pack(out))
	data, _ := memory.Peek(out, 1024)
	return data, err
}

func TestPlantedFaults(t *testing.T) {
	defer func(steps int) { maxSteps = steps }(maxSteps)
	maxSteps = 1000
	const (
		put    = "st.shared.u32 [%st], 1;"
		get    = "ld.shared.u32 %r0, [%s];"
		fetch  = "st.global.u32 [%gt], 1; cp.async.ca.shared.global [%st], [%gt], 4;"
		commit = "cp.async.commit_group;"
		bar    = "bar.sync 0;"
		meet   = "bar.warp.sync -1;"
		blocks = "mov.u32 %r0, %ctaid.x; setp.eq.u32 %p1, %r0, 0;"
	)
	for _, c := range []struct {
		blocks, threads int
		body, want      string
	}{
		{1, 8, "st.global.u32 [%gt+1000], 1;", "kernel k, line 8 (st.global.u32 [%gt+1000], 1), block 0, thread 6: out of bounds"},
		{1, 1, "st.global.u32 [%g+-4], 1;", "out of bounds"},
		{1, 1, "st.shared.u32 [%s+1024], 1;", "out of bounds"},
		{1, 1, "st.local.u32 [stack+8], 1;", "out of bounds"},
		{1, 1, "st.local.u32 [%s], 1;", "in no local variable"},
		{1, 1, "st.u32 [tile], 1;", "in no allocation"},
		{1, 1, "st.global.u32 [table], 1;", "read-only"},
		{1, 1, "st.global.v2.u32 [%g+4], {%t, %t};", "misaligned"},
		{1, 1, "st.global.u16 [%g], 1; ld.global.u32 %r0, [%g];", "unset global"},
		{2, 1, blocks + "@%p1 " + put + get, "block 1, thread 0: read of unset shared"},
		{1, 2, "@%p0 st.local.u32 [stack], 1; ld.local.u32 %r0, [stack];", "thread 1: read of unset local"},
		{1, 2, put + get, "race in shared memory: thread 0 wrote"},
		{2, 64, put + bar + get, ""},
		{1, 64, put + bar + get + put, "race in shared"},
		{1, 64, put + bar + get + bar + put, ""},
		{1, 32, put + meet + get + meet + put, ""},
		{1, 64, put + meet + get, "thread 32: race in shared"},
		{1, 2, "st.global.u32 [%g], 1;", "race in global"},
		{2, 1, bar + "st.global.u32 [%g], 1;" + bar, "another block wrote"},
		{1, 64, "mad.wide.u32 %d0, %t, 2, %g; st.global.u16 [%d0], 1;", ""},
		{1, 2, "@%p0 st.global.u32 [%g], 1; @!%p0 st.global.u8 [%g+3], 1;", "race in global"},
		{1, 1, fetch + bar + get, "before the wait"},
		{1, 1, fetch + put, "before the wait"},
		{1, 1, fetch + "cp.async.wait_group 0;" + get, "before the wait"},
		{1, 1, fetch + commit + "cp.async.wait_group 1;" + get, "before the wait"},
		{1, 1, fetch + commit + commit + "cp.async.wait_group 1;" + get, ""},
		{1, 2, fetch + bar + "cp.async.wait_all;" + get, "race in shared"},
		{1, 64, fetch + "cp.async.wait_all;" + bar + get, ""},
		{1, 32, "@%p0 ret; shfl.sync.bfly.b32 %r0, %t, 1, 31, -1;", "names lanes 0x1,"},
		{1, 16, "vote.sync.any.pred %p1, %p0, -1;", "names lanes 0xffff0000"},
		{1, 32, "@%p0 bra A;" + meet + "A:" + bar, "exited or are elsewhere"},
		{1, 2, "shfl.sync.idx.b32 %r0, %t, 5, 31, 3;", "leaves out lane 5"},
		{1, 64, "setp.lt.u32 %p1, %t, 32; @%p1 bra A;" + bar + "ret; A: bar.sync 1;", "can never complete"},
		{1, 64, "@%p0 ret;" + bar, ""},
		{1, 1, "A: bra A;", "runaway loop"},
		{1, 129, "", "at most 128"},
	} {
		_, err := launch(t, c.body, c.blocks, c.threads)
		if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s\ngot %v, want %q", c.body, err, c.want)
		}
	}
}

func TestMemoryAcrossLaunches(t *testing.T) {
	memory := NewMemory()
	at := memory.Alloc(8)
	want := func(err error, text string) {
		t.Helper()
		if !strings.Contains(fmt.Sprint(err), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}
	_, err := memory.Read(at, 8)
	want(err, "unset")
	_, err = memory.Write(at, 9)
	want(err, "out of bounds")
	_, err = memory.Write(at, 8)
	want(err, "<nil>")
	k := build(t, "ld.global.u32 %r0, [%g]; mov.u32 %r0, %ctaid.x; setp.eq.u32 %p1, %r0, 1; @%p1 st.global.u32 [%g], 1;")
	want(k.Run(memory, 2, 1, pack(at)), "another block read")
	want(k.Run(memory, 1, 1, pack(at)), "<nil>")
	want(memory.Free(at+4), "not the start")
	want(memory.Free(at), "<nil>")
	want(memory.Free(at), "after free")
	want(k.Run(memory, 1, 1, pack(at)), "use after free")
}

func TestParseNamesWhatItRejects(t *testing.T) {
	for body, want := range map[string]string{
		"atom.global.add.f32 %r0, [%g], %r0;": "line 8: unknown instruction atom.global.add.f32",
		"add.cc.u32 %r0, %t, 1;":              "unknown modifier .cc",
		"mov.u32 %r0, %clock;":                "%clock",
		"add.u32 %r0, %t;":                    "wrong operands",
		"bra NOWHERE;":                        "NOWHERE",
	} {
		if _, err := Parse(fmt.Sprintf(frame, body)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", body, err, want)
		}
	}
}

func TestLanes(t *testing.T) {
	for body, want := range map[string]func(lane uint32) uint32{
		"shfl.sync.up.b32 %r0, %t, 2, 0, -1;":                        func(i uint32) uint32 { return i - 2*uint32(truth(i >= 2)) },
		"shfl.sync.down.b32 %r0|%p1, %t, 1, 0x181f, -1;":             func(i uint32) uint32 { return min(i+1, i|7) },
		"shfl.sync.idx.b32 %r0, %t, 3, 0x101f, -1;":                  func(i uint32) uint32 { return i/16*16 + 3 },
		"setp.lt.u32 %p1, %t, 5; vote.sync.ballot.b32 %r0, %p1, -1;": func(uint32) uint32 { return 31 },
		// Lanes leave the loop one by one, and the last comes by way of code below the shuffle.
		`mov.u32 %r1, 0; A: add.u32 %r1, %r1, 1; setp.le.u32 %p1, %r1, %t; @%p1 bra A; @%p0 bra C;
		B: shfl.sync.bfly.b32 %r0, %r1, 1, 31, -1; bra D; C: bra B; D:`: func(i uint32) uint32 { return i ^ 1 + 1 },
	} {
		data, err := launch(t, body+" st.global.u32 [%gt], %r0;", 1, 32)
		for lane := range uint32(32) {
			if got := binary.LittleEndian.Uint32(data[4*lane:]); err != nil || got != want(lane) {
				t.Fatalf("%s: lane %d got %d, %v, want %d", body, lane, got, err, want(lane))
			}
		}
	}
}

func BenchmarkLoop(b *testing.B) {
	k := build(b, `st.global.u32 [%gt], 0; mov.u32 %r0, 0;
	A: ld.global.f32 %r1, [%gt]; mul.f32 %r2, %r1, %r1; fma.rn.f32 %r1, %r2, %r1, 0f3e000000; shl.b32 %r3, %r0, 2;
	mad.wide.u32 %d0, %r3, 0, %gt; xor.b32 %r3, %r3, %t; st.global.f32 [%d0], %r1; add.u32 %r0, %r0, 1; setp.lt.u32 %p1, %r0, 100; @%p1 bra A;`)
	memory := NewMemory()
	arguments := pack(memory.Alloc(1024))
	for b.Loop() {
		if err := k.Run(memory, 1, 128, arguments); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.N)*128*1000/b.Elapsed().Seconds()/1e6, "M-thread-instructions/s")
}
