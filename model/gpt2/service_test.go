package gpt2_test

import (
	"sync"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/core/compute"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
)

func TestSixteenGoroutinesPredictWhileAnotherModelTrains(t *testing.T) {
	config := gpt2.Config{Layers: 2, Heads: 2, Width: 48, Vocab: 97, Context: 24, Dropout: 0.1}
	runtime := mt.Must(tensor.NewRuntime(tensor.RuntimeOptions{Threads: 4})) // All share its workers and its buffers.
	newTape := func() *autograd.Tape { return autograd.NewTape(autograd.TapeOptions{Runtime: runtime}) }
	train := func() *gpt2.Model {
		model, tape := initialized(t, config), newTape()
		opt := mt.Must(optim.NewAdamW(model, optim.AdamWOptions{Rate: 1e-2, Runtime: runtime}))
		for step := range uint64(8) {
			mt.Must(backward(t, tape, model, randomIDs(step, 97, 4, 24), randomIDs(step+100, 97, 4, 24)))
			mt.OK(t, opt.Step())
		}
		return model
	}
	served := train()
	serve := func(client int) fixture.File {
		tape, decoder, answers := newTape(), served.NewDecoder(runtime), fixture.File{}
		for call, name := range []string{"first", "second", "third"} {
			ids := randomIDs(uint64(client), 97, 1+(client+call)%7, 1+(5*client+call)%24)
			_, err := predict(t, tape, served, ids.Reshape(-1))
			mt.WantError(t, err, "GPT-2", "[rows, length]")
			answers[name] = mt.Must(predict(t, tape, served, ids))
			answers[name+" decoded"] = tensor.New(mt.Must(decoder.Next(t.Context(), tensor.Values[int32](mt.Row(ids, 0)))))
		}
		return answers
	}

	var group sync.WaitGroup
	var trained *gpt2.Model
	group.Go(func() { trained = train() })
	answers := make([]fixture.File, 16)
	for client := range answers {
		group.Go(func() { answers[client] = serve(client) })
	}
	group.Wait()

	mt.Close(t, "weight", mt.Weights(trained), mt.Weights(served), 0)
	for client, got := range answers {
		mt.Close(t, "answer", got, serve(client), 0)
	}
	if held := (*compute.Runtime)(runtime).CPU().Pool().InUse(); held != 0 {
		t.Errorf("%d bytes were not given back", held)
	}
}
