// Package kernels holds the GPU's kernels: their source in CUDA C, and the PTX that go generate makes of it.
package kernels

import _ "embed"

//go:generate go run ./ptxgen

// Embedded strings stay in the executable's file until they are read.
var (
	//go:embed attention.ptx
	attention string
	//go:embed elementwise.ptx
	elementwise string
	//go:embed embed.ptx
	embed string
	//go:embed flash.ptx
	flash string
	//go:embed layout.ptx
	layout string
	//go:embed rows.ptx
	rows string
	//go:embed update.ptx
	update string
)

// PTX returns the text of each module, always in the same order.
func PTX() []string { return []string{attention, elementwise, embed, flash, layout, rows, update} }
