package gguf

import (
	"fmt"
	"slices"
)

// inGroups gives the same values in pieces whose lengths n divides.
func (v Values) inGroups(n int) Values {
	return func(visit func([]float32) error) error {
		var rest []float32
		err := v(func(piece []float32) error {
			if len(rest) > 0 {
				taken := min(n-len(rest), len(piece))
				if rest, piece = append(rest, piece[:taken]...), piece[taken:]; len(rest) < n {
					return nil
				}
				if err := visit(rest); err != nil {
					return err
				}
			}
			whole := len(piece) - len(piece)%n
			rest = append(rest[:0], piece[whole:]...)
			return visit(piece[:whole])
		})
		if err == nil && len(rest) > 0 {
			return fmt.Errorf("%d values are left over from groups of %d", len(rest), n)
		}
		return err
	}
}

// Interleaved reorders each group of rows so that its two halves alternate: 0 1 2 3 4 5 becomes
// 0 3 1 4 2 5. That turns rotary pairs that are half a head apart into neighbours.
func (v Values) Interleaved(rows, rowLength int) Values {
	return func(visit func([]float32) error) error {
		mixed := make([]float32, rows*rowLength)
		return v.inGroups(len(mixed))(func(piece []float32) error {
			for group := range slices.Chunk(piece, len(mixed)) {
				for row := range rows {
					from := row/2 + row%2*(rows/2)
					copy(mixed[row*rowLength:], group[from*rowLength:][:rowLength])
				}
				if err := visit(mixed); err != nil {
					return err
				}
			}
			return nil
		})
	}
}
