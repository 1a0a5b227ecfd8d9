package safetensors_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/safetensors"
)

func ExampleFile_Read() {
	file, err := safetensors.Open("testdata/published.safetensors")
	if err != nil {
		log.Fatal(err)
	}
	first := file.Tensors()[0]
	values, err := file.Read(first.Name)
	file.Close()
	fmt.Println(first, values.At(0, 3), err)
	// Output: {bert.embeddings.position_ids I64 [1 4]} 3 <nil>
}

// A file's body is loaded under other names, and the model gets a head of its own.
func ExampleFile_Load() {
	model := &struct {
		Embeddings *nn.Embedding
		Norm       *nn.LayerNorm
		Head       *nn.Linear
	}{nn.NewEmbedding(4, 2), nn.NewLayerNorm(2), nn.NewLinear(2, 3)}

	file, err := safetensors.Open("testdata/published.safetensors")
	if err != nil {
		log.Fatal(err)
	}
	report, err := file.Load(model, safetensors.LoadOptions{
		Rename:       strings.NewReplacer("bert.", "", ".gamma", ".weight", ".beta", ".bias").Replace,
		AllowMissing: true, AllowUnused: true,
	})
	file.Close()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Missing, report.Unused)
	fmt.Println(nn.Init(model.Head, 1))
	// Output:
	// [head.weight head.bias] [bert.embeddings.position_ids bert.num_batches_tracked fc.bias fc.weight]
	// <nil>
}
