package simd

// A tile of dot products is that many rows of a matrix, by up to that many vectors.
const DotTileRows, dotTileVectors = 3, 4

// Vectors are several vectors, ready for their dot products with the rows of a matrix.
type Vectors[T Float] struct {
	x                    []T
	count, depth, stride int

	tiled  int // how many are packed
	packed []T
}

// tiledVectors leaves out the vectors that are faster one by one.
func tiledVectors(count, depth int) int {
	switch {
	case depth == 0 || depth%BFloat16Run != 0:
		return 0
	case count%dotTileVectors == 1:
		return count - 1
	}
	return count
}

// VectorsSize returns the room that [Loops.PackVectors] needs.
func VectorsSize(count, depth int) int {
	return (tiledVectors(count, depth) + dotTileVectors - 1) / dotTileVectors * dotTileVectors * depth
}

// PackVectors readies count vectors of x, which are stride apart. The result refers to room and x.
func (l *Loops[T]) PackVectors(room, x []T, count, depth, stride int) Vectors[T] {
	holds("PackVectors", len(x), count, depth, stride)
	holds("PackVectors", len(room), 1, VectorsSize(count, depth), 0)
	v := Vectors[T]{x, count, depth, stride, tiledVectors(count, depth), room}
	for j := 0; j < v.tiled; j += dotTileVectors {
		l.packDots(room[j*depth:], x[j*stride:], min(dotTileVectors, v.tiled-j), depth, stride)
	}
	return v
}

// AddDots adds the dot product of a's row i and vector j to y[j·yStride + i], with the bits of [Loops.DotRows].
// It loads each row once for several vectors.
func (l *Loops[T]) AddDots(y []T, yStride int, a []T, rows, stride int, v *Vectors[T]) {
	addDots(y, yStride, a, rows, stride, 1, v, l.dotTile, l.dotRows)
}

// AddDotsBFloat16 is [Loops.AddDots] for a matrix that [Loops.DotRowsBFloat16] takes.
func (l *Loops[T]) AddDotsBFloat16(y []T, yStride int, a []uint16, rows, stride int, v *Vectors[T]) {
	if (stride|v.depth)%BFloat16Run != 0 {
		panic("simd: AddDotsBFloat16: the rows are not whole runs")
	}
	addDots(y, yStride, a, rows, stride, 2, v, l.dotTileBFloat16, l.dotRowsBFloat16)
}

type (
	dotTileKernel[T, A any] = func(y []T, a []A, x []T, count, depth, yStride, stride, ahead int, slowly bool)
	dotRowsKernel[T, A any] = func(y []T, a []A, x []T, stride int, add bool)
)

// addDots gives the kernels strides that count units of that many values.
func addDots[T Float, A any](y []T, yStride int, a []A, rows, stride, unit int, v *Vectors[T], tile dotTileKernel[T, A], dotRows dotRowsKernel[T, A]) {
	holds("AddDots", len(y), v.count, rows, yStride)
	holds("AddDots", len(a), rows, v.depth, stride)
	if v.depth == 0 {
		return
	}
	tiledRows, units := rows-rows%DotTileRows, stride/unit
	for i := 0; i < tiledRows && v.tiled > 0; i += DotTileRows {
		for j := 0; j < v.tiled; j += dotTileVectors {
			// The rows of the tile after next come from memory meanwhile. Two calls fetch a half each, so that memory never idles.
			ahead := (4 + min(j/dotTileVectors, 1)) * DotTileRows * units / 2
			tile(y[j*yStride+i:], a[i*stride:], v.packed[j*v.depth:], min(dotTileVectors, v.tiled-j), v.depth, yStride, units, ahead, v.tiled > dotTileVectors)
		}
	}
	for j := range v.count {
		first := 0
		if j < v.tiled {
			first = tiledRows
		}
		if first < rows {
			dotRows(y[j*yStride:][first:rows], a[first*stride:], v.x[j*v.stride:][:v.depth], units, true)
		}
	}
}

func packDotsPortable[T Float](dst, x []T, count, depth, stride int) {
	for j := range count {
		copy(dst[j*depth:], x[j*stride:][:depth])
	}
}

func dotTilePortable[T Float, A any](dotRows dotRowsKernel[T, A]) dotTileKernel[T, A] {
	return func(y []T, a []A, x []T, count, depth, yStride, stride, _ int, _ bool) {
		for j := range count {
			dotRows(y[j*yStride:][:DotTileRows], a, x[j*depth:][:depth], stride, true)
		}
	}
}
