// Package deviceflag is the -device flag, and opens the GPU that it names.
// It is apart from package cli so that commands with no such flag stay static.
package deviceflag

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/gradus-ml/gradus/internal/cli"
)

// Choice is the flag's value. The zero value is the CPU.
type Choice struct {
	CUDA  bool
	Index int
}

// Declare adds -device.
func (c *Choice) Declare(f *cli.Flags) {
	f.Var(c, "device", "compute on `DEVICE`: cpu, cuda for the first NVIDIA GPU, or cuda:N")
}

func (c *Choice) String() string {
	if !c.CUDA {
		return "cpu"
	}
	return fmt.Sprint("cuda:", c.Index)
}

// Set implements flag.Value.
func (c *Choice) Set(text string) error {
	switch text = strings.ToLower(text); text {
	case "cpu", "cuda":
		*c = Choice{CUDA: text == "cuda"}
		return nil
	}
	number, found := strings.CutPrefix(text, "cuda:")
	index, err := strconv.ParseUint(number, 10, 16)
	if !found || err != nil {
		return errors.New("want cpu, cuda, or cuda:N with a GPU's number from 0")
	}
	*c = Choice{true, int(index)}
	return nil
}
