package cpu

import (
	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/core/array"
)

// embedGrain is the fewest elements worth a task.
const embedGrain = 1 << 14

func inRange(id int32, limit int) bool { return id >= 0 && int(id) < limit }

func (arithmetic[T]) CountIDs(tally, ids buffer, limit int, ignore int64) {
	counts := array.Elements[int32](tally)
	clear(counts)
	for _, id := range array.Elements[int32](ids) {
		if int64(id) == ignore {
			continue
		}
		counts[backend.TallyCount]++
		if !inRange(id, limit) {
			if counts[backend.TallyBad] == 0 {
				counts[backend.TallyFirstBad] = id
			}
			counts[backend.TallyBad]++
		}
	}
}

func (m arithmetic[T]) Embed(y, table, ids buffer, width int) {
	out, picks, count := m.of(y), array.Elements[int32](ids), table.Len()/max(width, 1)
	m.e.Split(len(picks), 1+embedGrain/max(width, 1), func(lo, hi int) {
		for i := lo; i < hi; i++ {
			if !inRange(picks[i], count) {
				continue
			}
			if row, at := out[i*width:][:width], int(picks[i])*width; table.DType() == array.BFloat16 {
				simd.For[T](m.e.set).Widen(row, table.Halves()[at:], 1, width, 0)
			} else {
				copy(row, m.of(table)[at:])
			}
		}
	})
}

func (m arithmetic[T]) EmbedGrad(dTable, dy, ids buffer, width int) {
	rows, gradients, picks, count := m.of(dTable), m.of(dy), array.Elements[int32](ids), dTable.Len()/max(width, 1)
	// Each task owns some of the table's rows, so an id's sum keeps the order of the ids.
	owners, loops := min(m.e.Threads(), 1+len(gradients)/embedGrain), simd.For[T](m.e.set)
	m.e.Run(owners, func(owner int) {
		for i, id := range picks {
			if int(id)%owners == owner && inRange(id, count) {
				loops.Axpy(rows[int(id)*width:][:width], gradients[i*width:][:width], 1)
			}
		}
	})
}
