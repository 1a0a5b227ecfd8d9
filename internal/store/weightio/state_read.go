package weightio

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/format/numio"
	"github.com/gradus-ml/gradus/internal/format/safetensors"
)

// ReadState fills the items from r, which is positioned just after header. Unless names,
// shapes and types all match, it changes nothing and lists those that don't.
func ReadState(r io.Reader, header *safetensors.Header, items []Item) error {
	plan, err := Match(header, items, Rules{})
	if err != nil {
		return err
	}
	return plan.Read(r)
}

// Read fills the items from r, which is positioned just after the header. If r can seek,
// every fault of the file is found before anything changes.
func (p *Plan) Read(r io.Reader) error {
	// PyTorch's state_dict has a tied parameter under each of its names.
	copies := map[*Item]int{}
	for _, item := range p.owners {
		copies[item]++
	}
	pass := pass{Plan: p, r: r, copies: copies}
	if seeker, ok := r.(io.Seeker); ok {
		if err := pass.check(seeker); err != nil {
			return err
		}
	}
	return pass.run(func(_ safetensors.Entry, item *Item) bool { return item != nil }, readEntry)
}

// pass goes through a file's tensors in order.
type pass struct {
	*Plan
	r      io.Reader
	seeker io.Seeker // r, once it is known to seek
	copies map[*Item]int
}

// check tries the file's length and the few tensors whose values may be refused, and seeks back.
func (p *pass) check(seeker io.Seeker) error {
	start, err := seeker.Seek(0, io.SeekCurrent)
	if err != nil || start < p.header.DataStart { // a pipe or a device
		return nil
	}
	end, err := seeker.Seek(0, io.SeekEnd)
	if err != nil {
		return nil
	}
	if _, err := seeker.Seek(start, io.SeekStart); err != nil {
		return err
	}
	for _, entry := range p.header.Entries {
		if entry.End > end-start {
			return cutShort(entry)
		}
	}
	p.seeker = seeker
	doubtful := func(entry safetensors.Entry, item *Item) bool {
		return item != nil && (p.copies[item] > 1 || numio.Encoding(entry.DType).IsInteger())
	}
	if err := p.run(doubtful, tryEntry); err != nil {
		return err
	}
	_, err = seeker.Seek(start, io.SeekStart)
	return err
}

// run has read take the entries that are wanted. Of a tied item's it takes the first, and the others must equal that.
func (p *pass) run(wanted func(safetensors.Entry, *Item) bool, read func(io.Reader, safetensors.Entry, *Item) error) error {
	first := map[*Item]fingerprint{}
	for i, entry := range p.header.Entries {
		item, source, sum := p.owners[i], p.r, crc32.NewIEEE()
		if p.copies[item] > 1 {
			source = io.TeeReader(p.r, sum)
		}
		earlier, again := first[item]
		var err error
		switch size := entry.End - entry.Begin; {
		case again:
			err = skip(source, size)
		case wanted(entry, item):
			err = read(source, entry, item)
			first[item] = fingerprint{entry.Name, entry.DType, sum.Sum32()}
		case p.seeker != nil:
			_, err = p.seeker.Seek(size, io.SeekCurrent)
		default:
			err = skip(p.r, size)
		}
		switch {
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			return cutShort(entry)
		case err != nil:
			return fmt.Errorf("%s: %w", entry.Name, err)
		case again && (earlier.dtype != entry.DType || earlier.sum != sum.Sum32()):
			return fmt.Errorf("%s and %s differ in the file, but are one tied parameter in the model: untie them", earlier.name, entry.Name)
		}
	}
	return nil
}

// fingerprint tells whether two entries hold the same bytes.
type fingerprint struct {
	name, dtype string
	sum         uint32
}

func cutShort(entry safetensors.Entry) error {
	return fmt.Errorf("the file ends inside %s, so it was cut short: copy it again: %w", entry.Name, io.ErrUnexpectedEOF)
}

// tryEntry converts an entry as readEntry would, and keeps nothing.
func tryEntry(r io.Reader, entry safetensors.Entry, item *Item) error {
	const most = 1 << 15
	piece := array.Alloc(item.Param.DType(), min(most, item.Param.Len()))
	for left := item.Param.Len(); left > 0; left -= most {
		if err := readPiece(r, entry.DType, piece.Range(0, min(most, left))); err != nil {
			return err
		}
	}
	return nil
}

// readEntry reads the parts of an entry that this replica holds, and passes over the rest.
func readEntry(r io.Reader, entry safetensors.Entry, item *Item) error {
	size := entry.End - entry.Begin
	elementSize, position := size/max(entry.Len(), 1), int64(0)
	err := item.Param.Fill(item.Slot, func(offset int, piece array.Buffer) error {
		if err := skip(r, int64(offset)*elementSize-position); err != nil {
			return err
		}
		position = int64(offset+piece.Len()) * elementSize
		return readPiece(r, entry.DType, piece)
	})
	if err != nil {
		return err
	}
	return skip(r, size-position)
}

func readPiece(r io.Reader, dtype string, piece array.Buffer) error {
	switch piece.DType() {
	case array.Float32:
		return safetensors.ReadValues(r, dtype, array.Elements[float32](piece))
	case array.Float64:
		return safetensors.ReadValues(r, dtype, array.Elements[float64](piece))
	}
	return safetensors.ReadValues(r, dtype, array.Elements[int32](piece))
}

func skip(r io.Reader, n int64) error {
	_, err := io.CopyN(io.Discard, r, n)
	return err
}
