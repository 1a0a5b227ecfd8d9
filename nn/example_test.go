package nn_test

import (
	"bytes"
	"context"
	"fmt"
	"log"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

func Example() {
	model := nn.Sequential{nn.NewLinear(4, 16), nn.Func((*autograd.Var).ReLU), nn.NewLinear(16, 3)}
	if err := nn.Init(model, 1); err != nil {
		log.Fatal(err)
	}
	tape := autograd.NewTape(autograd.TapeOptions{})
	logits, err := tape.Predict(context.Background(), func() *autograd.Var {
		return model.Forward(tape.Input(tensor.Zeros(tensor.Float32, 10, 4)))
	})
	fmt.Println(nn.Count(model), logits.Shape(), err)
	// Output: 131 [10 3] <nil>
}

func ExampleParameters() {
	type LM struct {
		Embed  *nn.Embedding `nn:"wte"`
		Blocks []*nn.Linear
		Head   *nn.Linear
	}
	m := &LM{Embed: nn.NewEmbedding(100, 8), Blocks: []*nn.Linear{nn.NewLinear(8, 8)}, Head: nn.NewLinear(8, 100)}
	m.Head.Weight = m.Embed.Weight // tied, so it is listed once
	nn.Freeze(m.Blocks)
	for _, p := range nn.Parameters(m) {
		fmt.Println(p.Name, p.Shape(), p.Trainable())
	}
	// Output:
	// wte.weight [100 8] true
	// blocks.0.weight [8 8] false
	// blocks.0.bias [8] false
	// head.bias [100] true
}

func ExampleLoad() {
	layer := nn.NewLinear(2, 3)
	if err := nn.Init(layer, 1); err != nil {
		log.Fatal(err)
	}
	var file bytes.Buffer
	if err := nn.Save(&file, layer); err != nil {
		log.Fatal(err)
	}
	fmt.Println(nn.Load(bytes.NewReader(file.Bytes()), nn.NewLinear(2, 3)))
	fmt.Println(nn.Load(bytes.NewReader(file.Bytes()), nn.NewEmbedding(3, 4)))
	// Output:
	// <nil>
	// the file doesn't match the model: extra: "bias"; mis-shaped: weight is F32[3 2] and should be F32[3 4]
}
