package autograd

import "github.com/gradus-ml/gradus/internal/tape"

// Profile collects the time of the operations of the tapes that it is given to.
type Profile struct{}

func (p *Profile) observer() tape.Observer { return nil }
