package sampling

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// A batch decodes samples of a prompt that the session has read, a token of each at a time.
type batch struct {
	*Session
	Request
	yield      func(Piece) bool
	samplers   []sampler // one for each thread
	promptTime time.Duration
}

type sample struct {
	number int
	reader *reader
	seen   map[int32]struct{} // for the repetition penalty
	stream textStream
	text   strings.Builder
	result Result
}

func (b *batch) newSample(number int) *sample {
	s := &sample{number: number, reader: &b.reader}
	if b.Samples > 1 {
		s.reader = b.reader.clone()
	}
	if b.penalizes() {
		s.seen = map[int32]struct{}{}
		for _, id := range b.Prompt {
			s.seen[id] = struct{}{}
		}
	}
	for _, stop := range b.Stop {
		s.stream.stops = append(s.stream.stops, []byte(stop))
	}
	return s
}

// run generates count samples, from the logits after the prompt.
func (b *batch) run(ctx context.Context, start []float32, first, count int) error {
	live := make([]*sample, count)
	for i := range live {
		live[i] = b.newSample(first + i)
	}
	var later time.Duration
	for position := 0; position < b.Tokens && len(live) > 0; position++ {
		began := time.Now()
		if err := b.step(ctx, live, start); err != nil {
			return err
		}
		took := time.Since(began)
		if position > 0 {
			later += took
		}
		for _, s := range live {
			if position == 0 {
				s.result.PromptTime = b.promptTime + took
			} else {
				s.result.TokenTime = later / time.Duration(position)
			}
			if err := b.show(s); err != nil {
				return err
			}
		}
		live = slices.DeleteFunc(live, func(s *sample) bool { return s.result.Reason != "" })
	}
	for _, s := range live {
		if err := b.emit(s, "", Length); err != nil {
			return err
		}
	}
	return nil
}

// step adds a token to each sample.
func (b *batch) step(ctx context.Context, live []*sample, start []float32) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	position, logits := len(live[0].result.Tokens), slices.Repeat([][]float32{start}, len(live))
	if position > 0 {
		if logits, err = b.readNewest(ctx, live); err != nil {
			return err
		}
	}
	errs, each := make([]error, len(live)), (len(live)-1)/len(b.samplers)+1
	b.engine.Split(len(live), each, func(lo, hi int) {
		sampler := &b.samplers[lo/each]
		sampler.Options = b.Options
		for i := lo; i < hi; i++ {
			// Some models have rows of padding, which stand for no text.
			s, scores := live[i], logits[i][:min(len(logits[i]), b.vocabulary.VocabSize())]
			var id int32
			id, errs[i] = sampler.pick(sampler.penalize(scores, s.seen), s.number, position)
			s.result.Tokens = append(s.result.Tokens, id)
			if s.seen != nil {
				s.seen[id] = struct{}{}
			}
		}
	})
	return cmp.Or(errs...)
}

// readNewest returns the logits after each sample's last token. All have one length, so their contexts fill together.
func (b *batch) readNewest(ctx context.Context, live []*sample) (logits [][]float32, err error) {
	readers, ids := make([]*reader, len(live)), make([]int32, len(live))
	for i, s := range live {
		readers[i], ids[i] = s.reader, s.result.Tokens[len(s.result.Tokens)-1]
	}
	w, rest := b.window(b.context, b.vocabulary)
	if w.fits(len(readers[0].ids) + 1) {
		return addEach(ctx, readers, ids)
	}
	logits = make([][]float32, len(live))
	for i, s := range live {
		seen := w.halved(slices.Concat(last(rest, w.size), last(s.result.Tokens, w.size)))
		if i > 0 { // What is left of the prompt is read once.
			s.reader = live[0].reader.clone()
		}
		if logits[i], err = s.reader.see(ctx, seen); err != nil {
			return nil, err
		}
	}
	return logits, nil
}

// show gives out the text of a sample's last token.
func (b *batch) show(s *sample) error {
	id := last(s.result.Tokens, 1)
	if !b.PastEnd && slices.Contains(b.Ends, id[0]) {
		return b.emit(s, "", EndOfText)
	}
	piece, err := b.vocabulary.Decode(id)
	if err != nil {
		return err
	}
	if id[0] == b.vocabulary.EndOfText() && !utf8.Valid(piece) { // the byte tokenizer's
		piece = []byte("<|endoftext|>")
	}
	if b.TrimSpace && len(s.result.Tokens) == 1 {
		piece = bytes.TrimPrefix(piece, []byte(" "))
	}
	text, stopped := s.stream.add(piece)
	if stopped {
		return b.emit(s, text, StopString)
	}
	return b.emit(s, text, "")
}

// emit yields text. With a reason it ends the sample.
func (b *batch) emit(s *sample, text string, reason Reason) error {
	piece := Piece{Sample: s.number, Text: text}
	if reason != "" {
		piece.Text, piece.Result = text+s.stream.flush(), &s.result
		s.reader = nil // A result must not hold on to a cache.
	}
	s.text.WriteString(piece.Text)
	s.result.Text, s.result.Reason = s.text.String(), reason
	if (piece.Text != "" || reason != "") && !b.yield(piece) {
		return errAbandoned
	}
	return nil
}
