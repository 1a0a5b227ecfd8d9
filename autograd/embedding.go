package autograd

import (
	"slices"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"

	"github.com/gradus-ml/gradus/internal/core/tape"
)

// Embedding looks each int32 id of x up in table [count, width], and returns [..., width].
func (x *Var) Embedding(table *Var) *Var {
	table.layout("Embedding")
	return run("Embedding", embedding, table, x)
}

func embedding(c *tape.Call) {
	if len(c.Shape(0)) != 2 {
		c.Fail("the table must have two axes")
	}
	count, width := c.Shape(0)[0], c.Shape(0)[1]
	ids := c.Ints(1)
	countIDs(c, ids, count, backend.IgnoreNone, "the id %d is outside the table's %d rows")
	table := c.Weights(0).Rest()
	if !c.Layout(0).Contiguous() {
		table = c.In(0)
	}
	c.Math().Embed(c.Out(append(slices.Clone(c.Shape(1)), width)...), table.Range(0, count*width), ids, width)

	c.Keep(1)
	c.OnBackward(func(c *tape.Call) { c.Math().EmbedGrad(c.InGradZeroed(0), c.OutGrad(0), c.Ints(1), width) })
}

// countIDs returns how many ids are not ignored, in one int32. If one is outside
// the limit, the pass fails with the message, which takes that id and the limit.
func countIDs(c *tape.Call, ids array.Buffer, limit int, ignore int64, message string) array.Buffer {
	tally := c.Result(array.Int32, backend.TallySize)
	c.Math().CountIDs(tally, ids, limit, ignore)
	c.CheckResult(func() {
		if counts := array.Elements[int32](tally.Host()); counts[backend.TallyBad] > 0 {
			c.Fail(message, counts[backend.TallyFirstBad], limit)
		}
	})
	return tally.Range(backend.TallyCount, backend.TallyCount+1)
}
