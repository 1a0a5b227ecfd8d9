package llmc

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/gradus-ml/gradus/internal/format/filekind"
	"github.com/gradus-ml/gradus/internal/format/numio"
)

// HeaderSize is the number of bytes before the body of any llm.c file.
const HeaderSize = 256 * 4

// The checkpoint versions that can be read. The last two can also be written.
const (
	VersionUnpadded = 1
	VersionFloat32  = 3
	VersionBF16     = 5
)

// Checkpoint is the header of a model file.
type Checkpoint struct {
	Version int
	Shape

	// OtherTokenizer says that the model's tokenizer is not the one that its vocabulary's size suggests.
	OtherTokenizer bool
}

// otherTokenizerTag ends the header, where llm.c writes zeros and reads nothing. Its digit is a version.
const otherTokenizerTag = "gradus:other-tokenizer:1"

// ReadCheckpoint reads a model file's header, and checks it against the file's
// size. The caller adds the file's name to errors.
func ReadCheckpoint(file io.ReaderAt, size int64) (Checkpoint, error) {
	words, err := readHeader(file, size, filekind.Checkpoint, "a model")
	if err != nil {
		return Checkpoint{}, err
	}
	var tag [len(otherTokenizerTag)]byte
	if _, err := file.ReadAt(tag[:], HeaderSize-int64(len(tag))); err != nil {
		return Checkpoint{}, err
	}
	c := Checkpoint{words[1], Shape{
		Context: words[2], Vocab: words[3], Layers: words[4], Heads: words[5], Width: words[6], PaddedVocab: words[7],
	}, string(tag[:]) == otherTokenizerTag}
	switch c.Version {
	case VersionUnpadded:
		c.PaddedVocab = c.Vocab
	case VersionFloat32, VersionBF16:
	case 2, 4:
		return Checkpoint{}, fmt.Errorf("it is an llm.c checkpoint of version %d (bfloat16 with float32 layer norms), "+
			"which llm.c itself no longer reads; export it again as version 3 or 5", c.Version)
	default:
		return Checkpoint{}, fmt.Errorf("it is an llm.c checkpoint of the unknown version %d; versions 1, 3 and 5 can be read", c.Version)
	}
	if err := c.Check(); err != nil {
		return Checkpoint{}, fmt.Errorf("its header is damaged: %w; get the file again", err)
	}
	switch want := HeaderSize + c.Values()*c.Encoding().Size(); {
	case size < want:
		return Checkpoint{}, filekind.CutShort(size, want)
	case size > want:
		return Checkpoint{}, fmt.Errorf("it has %d bytes, but its header describes only %d; get the file again", size, want)
	}
	return c, nil
}

// Encoding is how the weights are stored.
func (c Checkpoint) Encoding() numio.Encoding {
	if c.Version == VersionBF16 {
		return numio.BF16
	}
	return numio.F32
}

// Position is the byte at which one of c.Tensors starts.
func (c Checkpoint) Position(t Tensor) int64 { return HeaderSize + t.Offset*c.Encoding().Size() }

// WriteHeader writes the header, which c.Tensors must follow, each with its padding.
func (c Checkpoint) WriteHeader(w io.Writer) error {
	header := make([]byte, HeaderSize)
	for i, word := range []int{filekind.CheckpointMagic, c.Version, c.Context, c.Vocab, c.Layers, c.Heads, c.Width, c.PaddedVocab} {
		binary.LittleEndian.PutUint32(header[4*i:], uint32(word))
	}
	if c.OtherTokenizer {
		copy(header[HeaderSize-len(otherTokenizerTag):], otherTokenizerTag)
	}
	_, err := w.Write(header)
	return err
}

// readHeader returns the first words of a file that must be of the given kind.
func readHeader(file io.ReaderAt, size int64, kind filekind.Kind, want string) (words [8]int, err error) {
	found, err := filekind.Sniff(file)
	switch {
	case err != nil:
		return words, err
	case found != kind:
		return words, found.Mismatch(want)
	case size < HeaderSize:
		return words, filekind.CutShort(size, HeaderSize)
	}
	var stored [len(words)]int32
	err = numio.Read(io.NewSectionReader(file, 0, HeaderSize), stored[:])
	for i, word := range stored {
		words[i] = int(word)
	}
	return words, err
}
