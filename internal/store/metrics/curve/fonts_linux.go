package curve

import (
	"encoding/binary"
	"os"
	"unsafe"

	"codeberg.org/go-fonts/liberation/liberationmonobold"
	"codeberg.org/go-fonts/liberation/liberationmonobolditalic"
	"codeberg.org/go-fonts/liberation/liberationmonoitalic"
	"codeberg.org/go-fonts/liberation/liberationmonoregular"
	"codeberg.org/go-fonts/liberation/liberationsansbold"
	"codeberg.org/go-fonts/liberation/liberationsansbolditalic"
	"codeberg.org/go-fonts/liberation/liberationsansitalic"
	"codeberg.org/go-fonts/liberation/liberationsansregular"
	"codeberg.org/go-fonts/liberation/liberationserifbold"
	"codeberg.org/go-fonts/liberation/liberationserifbolditalic"
	"codeberg.org/go-fonts/liberation/liberationserifitalic"
	"codeberg.org/go-fonts/liberation/liberationserifregular"
	"golang.org/x/sys/unix"
)

// The plotter opens its twelve fonts as the program starts, which makes 4 MiB of the executable
// resident for good: much, beside a small model.
func init() { releaseFonts() }

// releaseFonts unmaps the fonts' pages. The system maps them again from the executable when read.
func releaseFonts() {
	pagemap, err := os.Open("/proc/self/pagemap")
	if err != nil {
		return
	}
	defer pagemap.Close()
	for _, font := range [][]byte{
		liberationmonoregular.TTF, liberationmonobold.TTF, liberationmonoitalic.TTF, liberationmonobolditalic.TTF,
		liberationsansregular.TTF, liberationsansbold.TTF, liberationsansitalic.TTF, liberationsansbolditalic.TTF,
		liberationserifregular.TTF, liberationserifbold.TTF, liberationserifitalic.TTF, liberationserifbolditalic.TTF,
	} {
		release(pagemap, font)
	}
}

// release unmaps the whole pages inside data, which is never written. Only pages that come from a
// file can come back, so it first checks that no other kind is there, as in a packed executable.
func release(pagemap *os.File, data []byte) {
	const present, swapped, fromFile, entrySize = 1 << 63, 1 << 62, 1 << 61, 8
	page := uintptr(os.Getpagesize())
	address := uintptr(unsafe.Pointer(unsafe.SliceData(data)))
	first, end := (address+page-1)/page, (address+uintptr(len(data)))/page
	if end <= first {
		return
	}
	entries := make([]byte, (end-first)*entrySize)
	if _, err := pagemap.ReadAt(entries, int64(first)*entrySize); err != nil {
		return
	}
	var seen uint64
	for ; len(entries) > 0; entries = entries[entrySize:] {
		entry := binary.NativeEndian.Uint64(entries)
		if entry&(present|swapped) != 0 && entry&fromFile == 0 {
			return
		}
		seen |= entry
	}
	if seen&fromFile != 0 {
		_ = unix.Madvise(data[first*page-address:end*page-address], unix.MADV_DONTNEED)
	}
}
