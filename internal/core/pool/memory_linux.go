package pool

import (
	"os"

	"golang.org/x/sys/unix"
)

// preferHugePages spares large buffers most of their page faults and TLB misses.
func preferHugePages(b []byte) { advise(b, unix.MADV_HUGEPAGE) }

// releasePages returns a dropped buffer's memory now. Left to the collector, it would stay
// resident until the heap had doubled.
func releasePages(b []byte) {
	if len(b) >= hugePage {
		advise(b, unix.MADV_NOHUGEPAGE) // or the kernel would fill the holes again
	}
	advise(b, unix.MADV_DONTNEED)
}

func finishRelease() {}

// advise applies to the pages that lie wholly inside b. Advice that is refused costs only speed or memory.
func advise(b []byte, advice int) {
	page := os.Getpagesize()
	start := gapTo(b, page)
	if size := (len(b) - start) / page * page; size > 0 {
		_ = unix.Madvise(b[start:start+size], advice)
	}
}
