package driver

import (
	"fmt"
	"math"
	"unsafe"
)

const (
	// WorkspaceBytes is the scratch memory of a Device's products: what NVIDIA advises for an H100.
	WorkspaceBytes = 32 << 20
	mostPlans      = 1024
	fullAlignment  = 256
)

// An Operand is a column-major matrix, or the first of a batch. Its strides count elements.
type Operand struct {
	Data                 Pointer
	Leading, BatchStride int
	Transposed           bool
}

// A Product is C = op(A)·op(B), where C is M×N float32 and is not transposed.
type Product struct {
	M, N, K, Batch int
	A, B, C        Operand
	BFloat16       bool    // A and B are that, not float32
	Bias           Pointer // M float32 to add to each column, or 0
	Add            bool    // to C, which is not read otherwise
}

// A plan is cuBLASLt's description of a product, and its choice of algorithm.
type plan struct {
	desc, a, b, c Handle
	choice        Heuristic
	alpha, beta   float32
	bias          Pointer
}

// Multiply queues a product. The algorithm follows from the shape and alignment, never from timing, so the bits repeat.
func (d *Device) Multiply(p Product) error {
	if min(p.M, p.N, p.K, p.Batch) < 1 || max(p.M, p.N, p.K, p.Batch) > math.MaxInt32 || p.C.Transposed {
		return fmt.Errorf("cuBLAS can't take the product %+v", p)
	}
	return d.inContext(func() error {
		plan, status := d.planFor(p)
		if status == 0 && plan.bias != p.Bias {
			if status = set(d.api.DescSet, plan.desc, DescBias, p.Bias)(); status == 0 {
				plan.bias = p.Bias
			}
		}
		if status == 0 {
			status = d.api.Matmul(d.blas, plan.desc, unsafe.Pointer(&plan.alpha), p.A.Data, plan.a, p.B.Data, plan.b, unsafe.Pointer(&plan.beta),
				p.C.Data, plan.c, p.C.Data, plan.c, &plan.choice.Algorithm, d.workspace, WorkspaceBytes, d.stream)
		}
		if status == 0 {
			return nil
		}
		return d.checkBLAS(fmt.Sprintf("multiplying %d×%d by %d×%d", p.M, p.K, p.K, p.N), status)
	})
}

func (d *Device) checkBLAS(doing string, status Status) error {
	switch status {
	case 0:
		return nil
	case StatusNotSupported:
		return fmt.Errorf("%s: cuBLAS has no kernel for it; install a cuBLAS that is newer than the card", doing)
	}
	return fmt.Errorf("%s: %s (cuBLAS error %d)", doing, d.api.LtGetStatusString(status), status)
}

// alignment is 0 for no pointer.
func alignment(p Pointer) Pointer { return min(p&-p, fullAlignment) }

func (d *Device) planFor(p Product) (*plan, Status) {
	key := p
	key.A.Data, key.B.Data, key.C.Data, key.Bias = alignment(p.A.Data), alignment(p.B.Data), alignment(p.C.Data), alignment(p.Bias)
	if known := d.plans[key]; known != nil {
		return known, 0
	}
	if len(d.plans) == mostPlans { // Shapes keep changing. Queued products no longer need their descriptors.
		for _, old := range d.plans {
			d.destroy(old)
		}
		clear(d.plans)
	}
	made := &plan{alpha: 1, bias: p.Bias}
	if p.Add {
		made.beta = 1
	}
	if status := inTurn(func() Status { return d.describe(made, p) }, func() Status { return d.choose(made, p) }); status != 0 {
		d.destroy(made)
		return nil, status
	}
	d.plans[key] = made
	return made, 0
}

// set's type must be the attribute's.
func set[T int32 | uint32 | int64 | uint64 | Pointer](setter Setter, descriptor Handle, attribute int32, value T) func() Status {
	return func() Status {
		return setter(descriptor, attribute, unsafe.Pointer(&value), uint64(unsafe.Sizeof(value)))
	}
}

func (d *Device) describe(made *plan, p Product) Status {
	// Pedantic rules out TF32 and emulation, which the environment could otherwise turn on.
	compute, input := int32(ComputePedantic), int32(TypeFloat32)
	if p.BFloat16 {
		compute, input = ComputeFloat32, TypeBFloat16
	}
	if status := d.api.DescCreate(&made.desc, compute, TypeFloat32); status != 0 {
		return status
	}
	calls := []func() Status{
		func() Status { return d.layout(&made.a, p.A, input, p.M, p.K, p.Batch) },
		func() Status { return d.layout(&made.b, p.B, input, p.K, p.N, p.Batch) },
		func() Status { return d.layout(&made.c, p.C, TypeFloat32, p.M, p.N, p.Batch) },
	}
	if p.A.Transposed {
		calls = append(calls, set(d.api.DescSet, made.desc, DescTransposeA, int32(OpTranspose)))
	}
	if p.B.Transposed {
		calls = append(calls, set(d.api.DescSet, made.desc, DescTransposeB, int32(OpTranspose)))
	}
	if p.Bias != 0 { // The heuristic reads the bias's alignment from its address.
		calls = append(calls, set(d.api.DescSet, made.desc, DescEpilogue, uint32(EpilogueBias)), set(d.api.DescSet, made.desc, DescBias, p.Bias))
	}
	return inTurn(calls...)
}

func (d *Device) layout(layout *Handle, x Operand, dataType int32, rows, cols, batch int) Status {
	if x.Transposed {
		rows, cols = cols, rows
	}
	if status := d.api.LayoutCreate(layout, dataType, uint64(rows), uint64(cols), int64(x.Leading)); status != 0 || batch == 1 {
		return status
	}
	return inTurn(set(d.api.LayoutSet, *layout, LayoutBatch, int32(batch)), set(d.api.LayoutSet, *layout, LayoutBatchStride, int64(x.BatchStride)))
}

func (d *Device) choose(made *plan, p Product) Status {
	var preference Handle
	if status := d.api.PreferenceCreate(&preference); status != 0 {
		return status
	}
	defer d.api.PreferenceDestroy(preference)
	prefer := func(attribute int32, value Pointer) func() Status {
		return set(d.api.PreferenceSet, preference, attribute, uint32(value))
	}
	var found int32
	status := inTurn(
		set(d.api.PreferenceSet, preference, PreferWorkspace, uint64(WorkspaceBytes)),
		prefer(PreferReductions, ReduceInWorkspace),
		prefer(PreferAlignmentA, alignment(p.A.Data)), prefer(PreferAlignmentB, alignment(p.B.Data)),
		prefer(PreferAlignmentC, alignment(p.C.Data)), prefer(PreferAlignmentD, alignment(p.C.Data)),
		func() Status {
			return d.api.AlgoGetHeuristic(d.blas, made.desc, made.a, made.b, made.c, made.c, preference, 1, &made.choice, &found)
		},
	)
	if status == 0 && (found == 0 || made.choice.State != 0) {
		return StatusNotSupported
	}
	return status
}

func (d *Device) destroy(old *plan) {
	for _, layout := range []Handle{old.a, old.b, old.c} {
		if layout != 0 {
			d.api.LayoutDestroy(layout)
		}
	}
	if old.desc != 0 {
		d.api.DescDestroy(old.desc)
	}
}
