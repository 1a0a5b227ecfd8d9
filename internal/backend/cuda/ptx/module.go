// Package ptx runs NVIDIA's PTX on the CPU, so that tests can check GPU kernels with no GPU. No command imports it.
//
// A launch fails on an access that is out of bounds, freed, misaligned or unset; on a race in shared or global memory;
// on using a cp.async destination before its wait; on a warp instruction or barrier that can't complete; and on a runaway loop.
//
// It doesn't see reads of unset registers, operands of the wrong type, or the errors of a GPU's approximate instructions and
// tensor cores. It has no calls, atomics or dynamic shared memory, and a module's global variables are read-only.
package ptx

// A Module is parsed PTX. It is safe for concurrent use.
type Module struct {
	kernels map[string]*Kernel
}

// Kernel returns the entry of that name, or nil.
func (m *Module) Kernel(name string) *Kernel { return m.kernels[name] }

// A Kernel is an entry of a module. It is safe for concurrent use.
type Kernel struct {
	name      string
	code      []instruction
	constants []register
	variables []variable
	registers int

	parameterBytes, sharedBytes, maxThreads int
}

// ParameterBytes returns the size of the packed arguments.
func (k *Kernel) ParameterBytes() int { return k.parameterBytes }

// MaxThreads returns the most threads that a block may have.
func (k *Kernel) MaxThreads() int { return k.maxThreads }

// SharedBytes returns the shared memory that a block needs.
func (k *Kernel) SharedBytes() int { return k.sharedBytes }

type variable struct {
	name        string
	space       space
	size, align int
	offset      int // among the parameters
	initial     []byte
}

// address places a kernel's i-th variable in its window, no better aligned than it asked to be.
func (v variable) address(i int) uint64 { return uint64((i+1)<<windowBits + v.align) }
