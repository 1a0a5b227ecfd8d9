package optim

import (
	"fmt"

	"github.com/gradus-ml/gradus/internal/core/param"
)

// checkStrays fails if a weight of the model got a gradient that no optimizer will use.
func (o *Optimizer) checkStrays() error {
	var checked *[]param.Stray
	for _, e := range o.entries {
		strays := e.param.Strays()
		if strays == nil || strays == checked {
			continue
		}
		if err := o.findUntrained(*strays); err != nil {
			return err
		}
		checked = strays
	}
	return nil
}

// findUntrained lets pass the strays that are meant: an input from autograd.ParamOf,
// or the rest of a model when the optimizer was given a part of it.
func (o *Optimizer) findUntrained(strays []param.Stray) error {
	tree, err := param.Walk(o.module)
	if err != nil {
		return err
	}
	for _, p := range tree.Params {
		if o.byParam[p.Param] == nil && p.Param.Optimizer() == nil && p.Param.HasGrad() {
			return fmt.Errorf("%s joined the module after the optimizer was made, and would never be trained: make a new optimizer", p.Name)
		}
	}
	for _, p := range strays {
		var cause string
		switch {
		case p.Optimizer() != nil || !p.Trainable():
		case p.InFunc:
			cause = "is hidden in an nn.Func: put its layer there instead"
		case p.Initializer() == nil:
		case p.Serial() > o.newest:
			cause = "is newer than the optimizer: make a new optimizer"
		case tree.Opaque != "":
			cause = fmt.Sprintf("may be hidden behind %s: hold its layer in an exported field", tree.Opaque)
		}
		if cause != "" {
			return fmt.Errorf("a parameter of shape %v gets a gradient and would never be trained, since it %s, or nn.Freeze it", p.Shape(), cause)
		}
	}
	return nil
}
