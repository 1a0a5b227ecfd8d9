package tokenfile

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// An Integer is a type of NumPy's that ids can't be read from in place.
type Integer struct {
	size              int
	signed, bigEndian bool
}

var (
	numPyType    = regexp.MustCompile(`'descr':\s*'([<>|])([iu])([1248])'`)
	numPyShape   = regexp.MustCompile(`'shape':\s*\(([\d, L]*)\)`)
	numPyFortran = regexp.MustCompile(`'fortran_order':\s*True`)
)

// parseNumPy reads the header of an .npy file. An array of several axes is read row after row.
func parseNumPy(head []byte) (Layout, error) {
	damaged := errors.New("its .npy header is damaged or cut short; copy or make it again")
	if len(head) < 12 {
		return Layout{}, damaged
	}
	start := 10 + int64(binary.LittleEndian.Uint16(head[8:]))
	if head[6] > 1 { // the major version
		start = 12 + int64(binary.LittleEndian.Uint32(head[8:]))
	}
	if start > int64(len(head)) {
		return Layout{}, damaged
	}
	kind, shape := numPyType.FindStringSubmatch(string(head[:start])), numPyShape.FindStringSubmatch(string(head[:start]))
	if shape == nil {
		return Layout{}, damaged
	}
	if kind == nil {
		return Layout{}, errors.New("its array is not of integers, so it has no token ids; save them with astype('int32')")
	}
	layout, longAxes := Layout{Start: start, Count: 1}, 0
	for _, axis := range strings.FieldsFunc(shape[1], func(r rune) bool { return r < '0' || r > '9' }) {
		n, err := strconv.ParseInt(axis, 10, 64)
		if err != nil || n > 0 && layout.Count > math.MaxInt64/8/n {
			return Layout{}, damaged
		}
		layout.Count *= n
		if n > 1 {
			longAxes++
		}
	}
	if longAxes > 1 && numPyFortran.Match(head[:start]) {
		return Layout{}, errors.New("its array is stored column by column; save it with numpy.ascontiguousarray")
	}
	stored := Integer{size: int(kind[3][0] - '0'), signed: kind[2] == "i", bigEndian: kind[1] == ">"}
	layout.Width = min(max(stored.size, 2), 4)
	if stored.size != layout.Width || stored.bigEndian || stored.signed && stored.size == 2 {
		layout.Stored = &stored
	}
	return layout, nil
}

// Reader returns the ids in body, which follows the header, in l.Width bytes each.
func (l Layout) Reader(body io.Reader) io.Reader {
	if l.Stored == nil {
		return body
	}
	return &converter{Layout: l, r: bufio.NewReaderSize(body, 64<<10)}
}

type converter struct {
	Layout
	r        *bufio.Reader
	position int64
}

// Read gives whole ids, so p must have room for one.
func (c *converter) Read(p []byte) (int, error) {
	size := c.Stored.size
	raw, err := c.r.Peek(min(len(p)/c.Width, c.r.Size()/size) * size)
	out := p[:0]
	for ; len(raw) >= size; raw, c.position = raw[size:], c.position+1 {
		var b [8]byte
		copy(b[:], raw[:size])
		if c.Stored.bigEndian {
			slices.Reverse(b[:size])
		}
		id := binary.LittleEndian.Uint64(b[:])
		if id > math.MaxInt32 || c.Stored.signed && b[size-1] >= 0x80 {
			return len(out), fmt.Errorf("token %d is negative or too large for an id; save the ids alone, without padding or labels", c.position)
		}
		out = Append(out, []int32{int32(id)}, c.Width)
	}
	_, _ = c.r.Discard(len(out) / c.Width * size)
	return len(out), err
}
