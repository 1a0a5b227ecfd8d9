package trainer_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
	"github.com/gradus-ml/gradus/tokenizer"
	"github.com/gradus-ml/gradus/trainer"
)

// Bigram predicts each byte from the one before.
type Bigram struct{ Table *nn.Embedding }

func (m *Bigram) Loss(ids, targets *autograd.Var) *autograd.Var {
	return m.Table.Forward(ids).CrossEntropy(targets)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A model learns the alphabet for 20 updates, and is then resumed for 20 more.
func Example() {
	ctx := context.Background()
	corpus := data.FromTokens(tokenizer.Bytes().Encode(strings.Repeat("abcdefghijklmnopqrstuvwxyz", 20)))
	rows, err := corpus.Shuffled(16, 1)
	check(err)
	dir, err := os.MkdirTemp("", "run")
	check(err)
	defer os.RemoveAll(dir)

	train := func(folder *trainer.Folder, steps int) {
		defer folder.Close()
		model := &Bigram{Table: nn.NewEmbedding(256, 256)}
		check(nn.Init(model, 1))
		opt, err := optim.NewAdamW(model, optim.AdamWOptions{Rate: 0.2})
		check(err)
		check(trainer.Train(ctx, model, model.Loss, opt, trainer.Options{
			Rows: rows, Batch: 4, Steps: steps, Folder: folder,
			Report: func(e trainer.Event) {
				if e.Kind == trainer.Saved {
					fmt.Println("saved step", e.Step)
				} else if e.Step%20 == 1 {
					fmt.Println("step", e.Step, "has learned:", e.Loss < 1)
				}
			},
		}))
	}

	folder, err := trainer.Create(dir, trainer.FolderOptions{})
	check(err)
	train(folder, 20)

	folder, err = trainer.Resume(ctx, dir, trainer.FolderOptions{})
	check(err)
	train(folder, 40)
	// Output:
	// step 1 has learned: false
	// saved step 20
	// step 21 has learned: true
	// saved step 40
}

// Another program builds the model that a run describes, and loads its newest weights.
func ExampleFolder_LoadModel() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "run")
	check(err)
	defer os.RemoveAll(dir)
	type sizes struct{ Vocab int }

	rows, err := data.FromTokens([]int32{0, 1, 2, 0, 1, 2, 0}).Shuffled(3, 1)
	check(err)
	model := &Bigram{Table: nn.NewEmbedding(3, 3)}
	check(nn.Init(model, 1))
	opt, err := optim.NewAdamW(model, optim.AdamWOptions{Rate: 0.5})
	check(err)
	written, err := trainer.Create(dir, trainer.FolderOptions{Description: sizes{Vocab: 3}})
	check(err)
	defer written.Close()
	check(trainer.Train(ctx, model, model.Loss, opt, trainer.Options{Rows: rows, Batch: 2, Steps: 20, Folder: written}))

	run, err := trainer.Branch(ctx, dir, "", trainer.FolderOptions{}) // only reads
	check(err)
	defer run.Close()
	var described sizes
	check(run.ReadDescription(&described))
	served := &Bigram{Table: nn.NewEmbedding(described.Vocab, described.Vocab)}
	check(run.LoadModel(served))
	tape := autograd.NewTape(autograd.TapeOptions{})
	next, err := tape.Predict(ctx, func() *autograd.Var { return tape.Use(served.Table.Weight).ArgMax(-1) })
	check(err)
	fmt.Println(tensor.Values[int32](next))
	// Output: [1 2 0]
}
