package backend

// A model's head, and the forecast of its memory, both follow these rules.
const (
	// Fewer rows than this are not worth packing the weight for each product.
	leastChunkRows = 256
	// Logits of this many elements are small, however many rows they have.
	smallLogits = 1 << 20
	// Each chunk passes over the weight and its gradient, so a large batch prefers larger chunks to more than these.
	wantedChunks = 8
)

// KeepsLogits reports whether a head should keep the gradient of all its logits for backward. The alternative is to
// keep the two gradients that follow from it, which take a chunk of logits to make. It chooses what holds less.
func KeepsLogits(rows, width int) bool { return rows-leastChunkRows <= width }

// LogitChunk returns how many rows of logits a head that doesn't keep them makes at a time.
func LogitChunk(rows, width, classes int) int {
	return min(rows, max(leastChunkRows, smallLogits/max(classes, 1), min(rows/wantedChunks, width)))
}
