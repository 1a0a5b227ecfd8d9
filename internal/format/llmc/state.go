package llmc

import (
	"fmt"
	"io"
	"slices"

	"github.com/gradus-ml/gradus/internal/format/filekind"
	"github.com/gradus-ml/gradus/internal/format/numio"
)

// MaxStateTokens limits a debug state's batch. llm.c's own has 256 tokens.
const MaxStateTokens = 1 << 20

// State is a debug state: one batch, with the logits, loss and gradients that
// a reference computed for it. The file does not say which model that was, so
// all but the batch can be found only after Match.
type State struct {
	Version, Batch, Seq int
	Inputs, Targets     []int32 // [Batch, Seq]

	Loss  float32
	Shape Shape // the model's, with the padding of this file's gradients

	file io.ReaderAt
	size int64
}

// ReadState reads a debug state's header and batch. The caller adds the file's name to errors.
func ReadState(file io.ReaderAt, size int64) (*State, error) {
	words, err := readHeader(file, size, filekind.DebugState, "a debug state")
	if err != nil {
		return nil, err
	}
	s := &State{Version: words[1], Batch: words[2], Seq: words[3], file: file, size: size}
	if s.Version != 1 && s.Version != 2 {
		return nil, fmt.Errorf("it is a debug state of the unknown version %d; versions 1 and 2 can be read", s.Version)
	}
	if s.Batch < 1 || s.Seq < 1 || s.Batch > MaxStateTokens/s.Seq {
		return nil, fmt.Errorf("its header is damaged: a batch of %d×%d is not from 1 to %d tokens; get the file again",
			s.Batch, s.Seq, MaxStateTokens)
	}
	if size < s.logitsStart() {
		return nil, filekind.CutShort(size, s.logitsStart())
	}
	n := s.Batch * s.Seq
	ids := make([]int32, 2*n)
	if err := numio.Read(s.from(HeaderSize), ids); err != nil {
		return nil, err
	}
	s.Inputs, s.Targets = ids[:n], ids[n:]
	return s, nil
}

// Match checks that the state could have been made for a model of this shape, and reads the loss.
func (s *State) Match(model Shape) error {
	s.Shape = model
	if s.Version == 1 {
		s.Shape.PaddedVocab = model.Vocab
	}
	if want := s.gradientsStart() + 4*s.Shape.Values(); s.size != want {
		cause := "it was made for another model"
		if s.size < want {
			cause = "it is cut short or was made for another model"
		}
		return fmt.Errorf("%s: it has %d bytes, and one for %d layers of width %d and vocabulary %d has %d",
			cause, s.size, model.Layers, model.Width, model.Vocab, want)
	}
	if s.Seq > model.Context {
		return fmt.Errorf("it was made for another model: its rows have %d tokens, and the context is %d", s.Seq, model.Context)
	}
	for _, id := range slices.Concat(s.Inputs, s.Targets) {
		if id < 0 || int(id) >= model.Vocab {
			return fmt.Errorf("it is damaged or was made for another model: token %d is outside the vocabulary of %d", id, model.Vocab)
		}
	}
	loss := make([]float32, 1)
	err := numio.Read(s.from(s.gradientsStart()-4), loss)
	s.Loss = loss[0]
	return err
}

// Logits returns a reader of the float32 logits, [Batch, Seq, Vocab].
func (s *State) Logits() io.Reader { return s.from(s.logitsStart()) }

// Gradient returns a reader of the float32 gradient of one of s.Shape.Tensors.
func (s *State) Gradient(t Tensor) io.Reader { return s.from(s.gradientsStart() + 4*t.Offset) }

func (s *State) tokens() int64      { return int64(s.Batch) * int64(s.Seq) }
func (s *State) logitsStart() int64 { return HeaderSize + 2*4*s.tokens() }
func (s *State) gradientsStart() int64 {
	return s.logitsStart() + 4*(s.tokens()*int64(s.Shape.Vocab)+1)
}

func (s *State) from(position int64) io.Reader {
	return io.NewSectionReader(s.file, position, s.size-position)
}
