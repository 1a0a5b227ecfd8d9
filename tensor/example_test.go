package tensor_test

import (
	"fmt"

	"gonum.org/v1/gonum/mat"

	"github.com/gradus-ml/gradus/tensor"
)

func Example() {
	x := tensor.New([]float32{1, 2, 3, 4, 5, 6.5}, 2, -1)
	fmt.Println(x)
	fmt.Println(x.Transpose(0, 1).Shape(), x.At(1, 2))
	fmt.Println(tensor.Values[float32](x.Slice(1, 0, 1)))
	// Output:
	// float32[2 3]
	// [[  1   2   3]
	//  [  4   5 6.5]]
	// [3 2] 6.5
	// [1 4]
}

func ExampleFromMatrix() {
	x := tensor.FromMatrix(mat.NewDense(2, 2, []float64{1, 2, 3, 5}), tensor.Float32)
	fmt.Println(x.DType(), mat.Trace(x.Matrix()))
	// Output: float32 6
}

func ExampleNewRuntime() {
	runtime, err := tensor.NewRuntime(tensor.RuntimeOptions{Threads: 2, Kernel: "portable"})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(runtime.Threads(), runtime.Kernel()) // Give it to a tape and an optimizer in their options.
	// Output: 2 portable
}
