package data

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"

	"github.com/gradus-ml/gradus/internal/sys/scratch"
)

// memoryBytes is how much a store holds before it moves to disk. Small data then needs no writable folder.
const memoryBytes = 2 << 20

// A store keeps the tokens that can't be read in place.
type store struct {
	dir    string
	warn   func(string)
	memory []byte
	file   *scratch.File
	size   int64
}

func (s *store) Write(p []byte) (int, error) {
	if err := s.append(p); err != nil {
		return 0, storeError{err}
	}
	return len(p), nil
}

func (s *store) append(p []byte) error {
	if s.file == nil {
		if len(s.memory)+len(p) <= memoryBytes {
			s.memory, s.size = append(s.memory, p...), s.size+int64(len(p))
			return nil
		}
		if err := s.moveToDisk(); err != nil {
			return err
		}
	}
	n, err := s.file.WriteAt(p, s.size)
	s.size += int64(n)
	return err
}

func (s *store) moveToDisk() error {
	file, err := scratch.Create(s.dir, "tokens")
	if err != nil && s.dir == "" { // a container's home is often read-only
		if fallback, fallbackErr := scratch.Create(os.TempDir(), "tokens"); fallbackErr == nil {
			file, err, s.dir = fallback, nil, os.TempDir()
		}
	}
	if err != nil {
		return err
	}
	if scratch.InMemory(s.dir) {
		s.warn(fmt.Sprintf("the tokens' scratch file %s is kept in memory; for large data, choose a scratch folder on a disk", file.Name()))
	}
	_, err = file.WriteAt(s.memory, 0)
	s.file, s.memory = file, nil
	return err
}

func (s *store) ReadAt(p []byte, offset int64) (int, error) {
	if s.file != nil {
		return s.file.ReadAt(p, offset)
	}
	return bytes.NewReader(s.memory).ReadAt(p, offset)
}

func (s *store) Close() error {
	if s.file == nil {
		return nil
	}
	return s.file.Close()
}

// A digest is two CRCs. Processors compute both at the speed of memory, and together they miss one
// accidental change in 2⁶⁴.
type digest struct{ ieee, castagnoli uint32 }

func (d *digest) Write(p []byte) (int, error) {
	d.ieee = crc32.Update(d.ieee, crc32.IEEETable, p)
	d.castagnoli = crc32.Update(d.castagnoli, crc32.MakeTable(crc32.Castagnoli), p)
	return len(p), nil
}

// fingerprint adds the shards' sizes. Saved runs hold the result, so a new method needs a new prefix.
func (d digest) fingerprint(shards []shard) string {
	for _, s := range shards {
		_, _ = d.Write(binary.LittleEndian.AppendUint64(nil, uint64(s.count)))
	}
	return fmt.Sprintf("v1:%08x%08x", d.ieee, d.castagnoli)
}

// A storeError is a fault of the store, the template or the whole data, rather than of the input that was being read.
type storeError struct{ error }

func (e storeError) Unwrap() error { return e.error }
