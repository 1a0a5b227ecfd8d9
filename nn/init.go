package nn

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/core/random"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

// Init gives a module's parameters their initial values, which depend on the
// seed and each one's name within the module alone, so give each of several calls
// a seed of its own.
//
// It fills the parameters that have no values, and leaves the others. If all have
// values, it starts again those that were not loaded or set, or all of them if all
// were. The values of frozen parameters, and of those from autograd.ParamOf, always stay.
func Init(module any, seed uint64) error {
	tree, err := param.Walk(module)
	if err != nil {
		return err
	}
	params := slices.DeleteFunc(tree.Params, func(p param.Named) bool {
		return p.Param.Version() > 0 && (p.Param.Frozen() || p.Param.Initializer() == nil)
	})
	wanted := param.Loaded
	for _, p := range params {
		wanted = min(wanted, p.Param.Origin())
	}
	for _, p := range slices.DeleteFunc(params, func(p param.Named) bool { return p.Param.Origin() != wanted }) {
		if err := initialize(p.Param, random.NameKey(seed, p.Name)); err != nil {
			return fmt.Errorf("%s: %w", p.Name, err)
		}
		p.Param.SetOrigin(param.Drawn)
	}
	return nil
}

func initialize(p *param.Param, key uint64) error {
	const grain = 1 << 17
	fill := p.Initializer()
	if fill == nil {
		fill = Constant(0).fill
	}
	return p.Fill(param.Values, func(offset int, piece array.Buffer) error {
		if !p.DType().IsFloat() { // Indices, such as a sparse pattern, are made whole.
			fill(key, p.Shape(), offset, piece)
			return nil
		}
		var group errgroup.Group
		group.SetLimit(runtime.GOMAXPROCS(0))
		for lo := 0; lo < piece.Len(); lo += grain {
			group.Go(func() error {
				fill(key, p.Shape(), offset+lo, piece.Range(lo, min(lo+grain, piece.Len())))
				return nil
			})
		}
		return group.Wait()
	})
}

// Initializer says how [Init] fills a parameter. The zero value gives zeros.
// The functions that make one panic with a *tensor.OpError if their numbers make no distribution.
type Initializer struct{ fill param.Initializer }

// drawing makes an Initializer from a distribution that may depend on the shape.
func drawing(distribution func(shape []int) func(*rand.Rand) float64) Initializer {
	return Initializer{func(key uint64, shape []int, offset int, piece array.Buffer) {
		if piece.DType() == array.Float32 {
			random.Fill(array.Elements[float32](piece), key, offset, distribution(shape))
		} else {
			random.Fill(array.Elements[float64](piece), key, offset, distribution(shape))
		}
	}}
}

func normal(mean, std float64) func(*rand.Rand) float64 {
	// The conversion forbids a fused multiply-add, which only some processors would use.
	return func(r *rand.Rand) float64 { return mean + float64(std*r.NormFloat64()) }
}

func uniform(low, high float64) func(*rand.Rand) float64 {
	return func(r *rand.Rand) float64 { return low + float64((high-low)*r.Float64()) }
}

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

// Constant fills a parameter with one value.
func Constant(value float64) Initializer {
	return drawing(func([]int) func(*rand.Rand) float64 { return func(*rand.Rand) float64 { return value } })
}

// Normal draws from a normal distribution.
func Normal(mean, std float64) Initializer {
	if !finite(mean) || !finite(std) || std < 0 {
		tape.Fail("Normal", nil, "the mean %v and the deviation %v must be finite, and the deviation 0 or more", mean, std)
	}
	return drawing(func([]int) func(*rand.Rand) float64 { return normal(mean, std) })
}

// Uniform draws evenly between low and high.
func Uniform(low, high float64) Initializer {
	if !finite(high-low) || high < low {
		tape.Fail("Uniform", nil, "the bounds %v and %v must be finite, with the lower first", low, high)
	}
	return drawing(func([]int) func(*rand.Rand) float64 { return uniform(low, high) })
}

// XavierUniform draws evenly, with the standard deviation gain·√(2/(in+out)), for a weight [out, in].
func XavierUniform(gain float64) Initializer { return scaled(centredUniform, gain, meanFan) }

// XavierNormal is [XavierUniform] with a normal distribution.
func XavierNormal(gain float64) Initializer { return scaled(centredNormal, gain, meanFan) }

// KaimingUniform draws evenly, with the standard deviation gain/√in, for a weight [out, in]. ReLU's gain is √2.
func KaimingUniform(gain float64) Initializer { return scaled(centredUniform, gain, fanIn) }

// KaimingNormal is [KaimingUniform] with a normal distribution.
func KaimingNormal(gain float64) Initializer { return scaled(centredNormal, gain, fanIn) }

func scaled(distribution func(std float64) func(*rand.Rand) float64, gain float64, fan func([]int) float64) Initializer {
	if !finite(gain) || gain < 0 {
		tape.Fail("Initializer", nil, "the gain is %v, and must be a finite number, 0 or more", gain)
	}
	return drawing(func(shape []int) func(*rand.Rand) float64 { return distribution(gain / math.Sqrt(fan(shape))) })
}

func centredNormal(std float64) func(*rand.Rand) float64 { return normal(0, std) }

func centredUniform(std float64) func(*rand.Rand) float64 {
	return uniform(-math.Sqrt(3)*std, math.Sqrt(3)*std)
}

// The fans are PyTorch's: axes after the second count towards both.
func fanIn(shape []int) float64 {
	if len(shape) < 2 {
		return float64(array.Size(shape))
	}
	return float64(array.Size(shape[1:]))
}

func meanFan(shape []int) float64 {
	if len(shape) < 2 {
		return fanIn(shape)
	}
	return (fanIn(shape) + float64(shape[0]*array.Size(shape[2:]))) / 2
}
