package tokenizer_test

import (
	"fmt"

	"github.com/gradus-ml/gradus/tokenizer"
)

func Example() {
	gpt2 := tokenizer.GPT2()
	ids := gpt2.Encode("Hello, world!<|endoftext|>")
	text, err := gpt2.Decode(ids[:3])
	fmt.Println(ids)
	fmt.Println(string(text), err)
	// Output:
	// [15496 11 995 0 50256]
	// Hello, world <nil>
}

func ExampleBytes() {
	fmt.Println(tokenizer.Bytes().Encode("né<|endoftext|>"))
	// Output: [110 195 169 255]
}

func ExampleLoad() {
	t, err := tokenizer.Load("../internal/text/tokens/testdata/llama3") // or any model's folder
	if err != nil {
		panic(err)
	}
	prompt, _ := t.Decode(t.EncodePrompt("Hello"))
	end, _ := t.Decode(t.EndIDs())
	fmt.Println(string(prompt), string(end))
	// Output: <s>Hello </s>
}
