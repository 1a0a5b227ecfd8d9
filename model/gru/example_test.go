package gru_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/model/gru"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

func ExampleLayer_Run() {
	layer, err := gru.NewLayer(2, 8, gru.Options{ResetAfter: true})
	if err != nil {
		log.Fatal(err)
	}
	if err := nn.Init(layer, 1); err != nil {
		log.Fatal(err)
	}
	tape := autograd.NewTape(autograd.TapeOptions{})
	live, err := tape.Predict(context.Background(), func() *autograd.Var {
		x := tape.Input(tensor.Zeros(tensor.Float32, 3, 2, 2)) // 3 steps of 2 rows
		outputs, final := layer.Run(x, gru.Inputs{
			Lengths: tape.Input(tensor.New([]int32{3, 1})),
			Scores:  tape.Input(tensor.New([]float32{0, 0.5, 1, 0.5, 0, 0}, 2, 3)),
		})
		fmt.Println(outputs.Shape(), final.Shape())
		return outputs.Abs().Sum(2).Greater(x.Constant(0)).Transpose(0, 1)
	})
	fmt.Println(tensor.Values[int32](live), err)
	// Output:
	// [3 2 8] [2 8]
	// [1 1 1 1 0 0] <nil>
}

func ExampleLoadPyTorch() {
	// In Python: safetensors.torch.save_file(torch.nn.GRU(3, 9, 2, bidirectional=True).state_dict(), path)
	file, err := os.Open("testdata/torch_gru.safetensors")
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()
	stack, err := gru.LoadPyTorch(file, gru.PyTorchOptions{})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(len(stack.Layers), len(stack.Reversed), stack.Layers[1].InputWeight.Shape())
	// Output: 2 2 [3 18 9]
}
