package simd

import (
	"fmt"
	"runtime/debug"
	"sync"
)

// Tables holds the kernels of another package, a table of type K for each set.
// Like a [Set], the one for AVX-512 is checked at first use, and gives way to AVX2 if it fails.
type Tables[K any] struct {
	Purpose string // for the warning, such as "GRU"
	Make    func(set string) K
	Check   func(K) error

	made sync.Map // from a set's name to a func() K
}

// For returns the table that goes with a set.
func (t *Tables[K]) For(set *Set) K {
	table, ok := t.made.Load(set.Name)
	if !ok {
		table, _ = t.made.LoadOrStore(set.Name, sync.OnceValue(func() K { return t.checked(set) }))
	}
	return table.(func() K)()
}

func (t *Tables[K]) checked(set *Set) K {
	table := t.Make(set.Name)
	if set.Name != AVX512 {
		return table
	}
	if err := Survive(func() error { return t.Check(table) }); err != nil {
		set.Warn(failedCheck(AVX512+" "+t.Purpose, err, AVX2))
		return t.Make(AVX2)
	}
	return table
}

func failedCheck(kernels string, err error, fallback string) string {
	return fmt.Sprintf("the %s kernels failed their self-check (%v): using %s instead", kernels, err, fallback)
}

// Survive runs a check, and turns a panic or a bad address into its error.
func Survive(check func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%v", fault)
		}
	}()
	return check()
}
