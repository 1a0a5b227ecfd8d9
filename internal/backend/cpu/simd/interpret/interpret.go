// Package interpret runs the x86 assembly that asmgen writes, for tests on machines that lack AVX-512. It also checks
// what a processor doesn't: that every access lies within a slice argument, and that VZEROUPPER comes before RET.
//
// It reads the text, so it can't find a fault in the assembler, or a misreading of the manual that it shares with asmgen.
package interpret

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"reflect"
	"runtime"
	"strings"
	"unsafe"
)

// Replace swaps each function in *table that the assembly file defines for an interpreted one. It looks through
// structs, arrays and slices, unexported fields included. An interpreted function panics on a fault.
func Replace(table any, path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	source, err := parse(string(text))
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if source.replace(reflect.ValueOf(table).Elem()) == 0 {
		return fmt.Errorf("%s defines none of the table's functions", path)
	}
	return nil
}

func (f *file) replace(v reflect.Value) (count int) {
	v = reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Elem() // settable even if unexported
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			count += f.replace(v.Field(i))
		}
	case reflect.Array, reflect.Slice:
		for i := range v.Len() {
			count += f.replace(v.Index(i))
		}
	case reflect.Func:
		name := runtime.FuncForPC(v.Pointer()).Name()
		if fn := f.functions[name[strings.LastIndex(name, ".")+1:]]; fn != nil {
			v.Set(reflect.MakeFunc(v.Type(), func(args []reflect.Value) []reflect.Value { return f.call(fn, v.Type(), args) }))
			count++
		}
	}
	return count
}

// call lays the arguments out as Go's stack convention does, and runs fn.
func (f *file) call(fn *function, signature reflect.Type, args []reflect.Value) []reflect.Value {
	m := newMachine(fn, f.constants)
	var frame []byte
	align := func(to int) { frame = append(frame, make([]byte, -len(frame)&(to-1))...) }
	for _, arg := range args {
		align(arg.Type().Align())
		if arg.Kind() != reflect.Slice {
			value := reflect.New(arg.Type())
			value.Elem().Set(arg)
			frame = append(frame, unsafe.Slice((*byte)(value.UnsafePointer()), arg.Type().Size())...)
			continue
		}
		base := m.mapRegion(unsafe.Slice((*byte)(arg.UnsafePointer()), arg.Len()*int(arg.Type().Elem().Size())))
		for _, word := range []int64{base, int64(arg.Len()), int64(arg.Len())} {
			frame = binary.LittleEndian.AppendUint64(frame, uint64(word))
		}
	}
	align(8)
	m.regions[argumentRegion] = append(frame, make([]byte, 4*signature.NumOut())...)
	m.run()
	if signature.NumOut() == 0 {
		return nil
	}
	result := binary.LittleEndian.Uint32(m.regions[argumentRegion][len(frame):])
	return []reflect.Value{reflect.ValueOf(math.Float32frombits(result))}
}
