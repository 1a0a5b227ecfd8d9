package main

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/deviceflag"
	"github.com/gradus-ml/gradus/internal/cli/progress"
	"github.com/gradus-ml/gradus/internal/cli/trainjob"
	"github.com/gradus-ml/gradus/internal/store/modelfile"
	"github.com/gradus-ml/gradus/internal/text/rowset"
	"github.com/gradus-ml/gradus/tensor"
)

type report struct {
	Loss        float64  `json:"loss"`
	Perplexity  float64  `json:"perplexity"`
	BitsPerByte *float64 `json:"bits_per_byte,omitempty"`
	Tokens      int64    `json:"tokens"`
	Bytes       int64    `json:"bytes,omitempty"`
	Seq         int      `json:"seq"`
	Stride      int      `json:"stride,omitempty"`
	Device      string   `json:"device"`
}

func (r report) String() string {
	text := fmt.Sprintf("loss %.4f, perplexity %.5g, over %d tokens in rows of %d", r.Loss, r.Perplexity, r.Tokens, r.Seq)
	if r.Stride > 0 {
		text += fmt.Sprintf(" at a stride of %d", r.Stride)
	}
	if r.BitsPerByte != nil {
		text += fmt.Sprintf("; %.4f bits per byte", *r.BitsPerByte)
	}
	return text
}

func (s *settings) scoreData(ctx context.Context, env *cli.Env, runtime *tensor.Runtime, gpu *deviceflag.GPU, file *modelfile.File) (r report, err error) {
	open := s.openRows
	if len(s.inputs) == 0 {
		open = s.openHeldOut
	}
	scored, err := open(ctx, env, file)
	if err != nil {
		return r, err
	}
	defer scored.Close()
	batch := s.rowsInPass(scored.Seq)
	if err := checkMemory(gpu, file, int(min(int64(batch), scored.Count)), scored.Seq); err != nil {
		return r, err
	}
	model, err := file.Model(ctx)
	if err != nil {
		return r, err
	}
	r, err = measure(ctx, env, runtime, model, scored, batch)
	r.Stride, r.Device = s.stride, gpu.ID()
	return r, err
}

// measure weights each pass by its targets, since the last may have fewer.
func measure(ctx context.Context, env *cli.Env, runtime *tensor.Runtime, model arch.Model, scored trainjob.HeldOut, batch int) (report, error) {
	bar := progress.New(env.Stderr)
	defer bar.Clear()
	tape := autograd.NewTape(autograd.TapeOptions{Runtime: runtime})
	began := time.Now()
	r, text := report{Seq: scored.Seq}, newByteCounter(scored.Tokenizer)
	var (
		sum  float64
		done int64
	)
	for done < scored.Count {
		read, err := rowset.Read(scored.Rows, done, int(min(int64(batch), scored.Count-done)))
		if err != nil {
			return r, err
		}
		mean, err := tape.Predict(ctx, func() *autograd.Var { return model.BatchLoss(tape, read) })
		if err != nil {
			return r, err
		}
		loss, counted := float64(tensor.Values[float32](mean)[0]), read.Trained
		if math.IsNaN(loss) || math.IsInf(loss, 0) {
			return r, fmt.Errorf("the loss is %v after token %d: %s", loss, r.Tokens, damagedWeights)
		}
		sum += loss * float64(counted)
		r.Tokens += counted
		text.add(tensor.Values[int32](read.Targets))
		r.Loss = sum / float64(r.Tokens)
		done = min(done+int64(batch), scored.Count)
		bar.Update(progress.Status{Done: done, Total: scored.Count, Loss: r.Loss, TokensPerSecond: float64(r.Tokens) / time.Since(began).Seconds()})
	}
	r.Perplexity = math.Exp(r.Loss)
	if text.total > 0 {
		r.Bytes, r.BitsPerByte = text.total, new(sum/math.Ln2/float64(text.total))
	}
	return r, nil
}
