package nn

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/gradus-ml/gradus/internal/array"
	"github.com/gradus-ml/gradus/internal/fields"
	"github.com/gradus-ml/gradus/internal/param"
	"github.com/gradus-ml/gradus/internal/random"
)

// Init gives a module's parameters their initial values, which depend on the
// seed and each one's name within the module alone, so give each of several calls
// a seed of its own. Those from autograd.ParamOf stay as they are.
func Init(module any, seed uint64) error {
	tree, err := fields.Walk(module)
	if err != nil {
		return err
	}
	for _, p := range tree.Params {
		if p.Param.Initializer() == nil && p.Param.Version() > 0 {
			continue
		}
		if err := initialize(p.Param, random.NameKey(seed, p.Name)); err != nil {
			return fmt.Errorf("%s: %w", p.Name, err)
		}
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

// Constant fills a parameter with one value.
func Constant(value float64) Initializer {
	return drawing(func([]int) func(*rand.Rand) float64 { return func(*rand.Rand) float64 { return value } })
}

// Normal draws from a normal distribution.
func Normal(mean, std float64) Initializer {
	return drawing(func([]int) func(*rand.Rand) float64 { return normal(mean, std) })
}

// Uniform draws evenly between low and high.
func Uniform(low, high float64) Initializer {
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
