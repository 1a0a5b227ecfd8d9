package sampling

import "math"

const expBits = 8

// expSteps[i] is 2 to the power of i/256.
var expSteps = func() (steps [1 << expBits]float64) {
	for i := range steps {
		steps[i] = math.Exp2(float64(i) / float64(len(steps)))
	}
	return steps
}()

// exp is math.Exp for x ≤ 0, to 13 digits, in a third of the time. A step takes one for each token of the vocabulary in each sample.
func exp(x float64) float64 {
	const step = math.Ln2 / (1 << expBits)
	if x < -700 {
		return 0
	}
	n := int64(x*(1/step) - 0.5)
	r := x - float64(n)*step
	power := math.Float64frombits(uint64(1023+n>>expBits) << 52)
	return power * expSteps[n&(1<<expBits-1)] * (1 + r + r*r*(1.0/2+r*(1.0/6+r*(1.0/24))))
}
