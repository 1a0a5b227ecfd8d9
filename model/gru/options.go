package gru

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/gradus-ml/gradus/internal/backend/cpu/gates"
)

// Options chooses a cell's formulas. The zero value is the original GRU; PyTorch's has ResetAfter.
type Options struct {
	// ResetAfter applies the reset gate after the recurrent product, and adds recurrent biases.
	ResetAfter bool
	// Order says where the reset gate, the update gate and the candidate lie on the parameters'
	// first axis, as the letters r, z and c. Empty means "rzc". It never changes a result.
	Order string
	// Gate is f, by default Sigmoid, and Candidate is g, by default Tanh.
	Gate, Candidate Activation
}

// Activation names a function for the gates or the candidate.
type Activation string

// The activations.
const (
	Sigmoid     Activation = "sigmoid"
	HardSigmoid Activation = "hard-sigmoid" // 0.2p + 0.5 within 0 to 1, as in Keras 2 and ONNX
	Tanh        Activation = "tanh"
	ReLU        Activation = "relu"
	Swish       Activation = "swish" // p·sigmoid(p), also known as SiLU
	GELU        Activation = "gelu"  // the tanh form
	GELUErf     Activation = "gelu-erf"
	Softmax     Activation = "softmax" // across the state
)

func (a Activation) kernel() (gates.Activation, error) {
	switch a {
	case Sigmoid:
		return gates.Sigmoid, nil
	case HardSigmoid:
		return gates.HardSigmoid, nil
	case Tanh:
		return gates.Tanh, nil
	case ReLU:
		return gates.ReLU, nil
	case Swish:
		return gates.Swish, nil
	case GELU:
		return gates.GELU, nil
	case GELUErf:
		return gates.GELUErf, nil
	case Softmax:
		return gates.Softmax, nil
	}
	return 0, fmt.Errorf("the activation is %q, and must be one of %v", a,
		[]Activation{Sigmoid, HardSigmoid, Tanh, ReLU, Swish, GELU, GELUErf, Softmax})
}

// formulas is checked Options.
type formulas struct {
	gates.Config
	index [gates.Slots]int // for each slot of a row, its gate's place on the parameters' first axis
}

func (o Options) withDefaults() Options {
	o.Order, o.Gate, o.Candidate = cmp.Or(o.Order, "rzc"), cmp.Or(o.Gate, Sigmoid), cmp.Or(o.Candidate, Tanh)
	return o
}

func (o Options) formulas() (f formulas, err error) {
	o = o.withDefaults()
	r, z, c := strings.IndexByte(o.Order, 'r'), strings.IndexByte(o.Order, 'z'), strings.IndexByte(o.Order, 'c')
	if len(o.Order) != 3 || min(r, z, c) < 0 {
		return f, fmt.Errorf(`the gate order is %q, and must have each of r, z and c once, as in "rzc"`, o.Order)
	}
	f.ResetAfter, f.index = o.ResetAfter, [...]int{gates.Q: c, gates.R: r, gates.Z: z, gates.C: c}
	f.Gate, err = o.Gate.kernel()
	if err == nil {
		f.Candidate, err = o.Candidate.kernel()
	}
	return f, err
}

// limit is a size with its bounds. The upper ones are far above any real model's.
type limit struct {
	name        string
	value, most int
}

const (
	maxLayers = 1 << 12
	maxWidth  = 1 << 16
	maxInputs = 1 << 22
)

func checkLimits(limits ...limit) error {
	for _, l := range limits {
		if l.value < 1 || l.value > l.most {
			return fmt.Errorf("the %s is %d, and must be from 1 to %d", l.name, l.value, l.most)
		}
	}
	return nil
}
