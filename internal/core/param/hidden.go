package param

import (
	"errors"
	"reflect"
)

// hiddenParams collects the parameters in places that give them no name.
// Passing over them would leave weights untrained and unsaved without a word,
// unless they are also in a place that does, as with a pointer back to a parent.
type hiddenParams struct {
	found   []hiddenParam
	visited map[reference]bool
	leads   map[reflect.Type]bool
}

type hiddenParam struct {
	param   *Param
	problem func() string
}

// reference identifies a pointer, a slice or a map, so that a cycle ends.
type reference struct {
	address uintptr
	length  int
	typ     reflect.Type
}

// search notes the parameters that v leads to. problem says why v gives them no name.
func (h *hiddenParams) search(v reflect.Value, problem func() string) {
	if !v.IsValid() || !h.mayLead(v.Type()) || !h.firstVisit(v) {
		return
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		if isParam(v.Type()) {
			h.found = append(h.found, hiddenParam{(*Param)(v.UnsafePointer()).Original(), problem})
		} else {
			h.search(v.Elem(), problem)
		}
	case reflect.Struct:
		if isParamValue(v.Type()) {
			h.found = append(h.found, hiddenParam{paramIn(v).Original(), problem})
			return
		}
		for i := range v.NumField() {
			if v.Type().Field(i).Tag.Get("nn") != "-" {
				h.search(v.Field(i), problem)
			}
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			h.search(v.Index(i), problem)
		}
	case reflect.Map:
		for entries := v.MapRange(); entries.Next(); {
			h.search(entries.Value(), problem)
		}
	}
}

func (h *hiddenParams) firstVisit(v reflect.Value) bool {
	at := reference{typ: v.Type()}
	switch v.Kind() {
	case reflect.Slice:
		at.length = v.Len()
	case reflect.Pointer, reflect.Map:
	default:
		return true
	}
	at.address = v.Pointer()
	if at.address == 0 || h.visited[at] {
		return false
	}
	h.visited[at] = true
	return true
}

// mayLead decides by type alone, so that a search never reads private state
// that other goroutines may be changing, such as a cache or a tape.
func (h *hiddenParams) mayLead(t reflect.Type) bool {
	if h.leads == nil {
		h.leads, h.visited = map[reflect.Type]bool{}, map[reference]bool{}
	}
	if _, known := h.leads[t]; !known {
		h.leads[t] = leadsToParam(t, map[reflect.Type]bool{})
	}
	return h.leads[t]
}

// leadsToParam counts an interface only if it is a layer's, and never the
// internal type of a parameter, which is how tapes and optimizers refer to one.
func leadsToParam(t reflect.Type, seen map[reflect.Type]bool) bool {
	if isParam(t) {
		return t != paramType
	}
	if isParamValue(t) {
		return t != paramType.Elem()
	}
	if seen[t] {
		return false
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Interface:
		_, isLayer := t.MethodByName("Forward")
		return isLayer
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return leadsToParam(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if field.Tag.Get("nn") != "-" && leadsToParam(field.Type, seen) {
				return true
			}
		}
	}
	return false
}

// hides reports whether t is a function or an interface, or a collection of them, that a search doesn't enter.
// It leaves out nn.Func, whose parameters the tape notices.
func hides(t reflect.Type) bool {
	for range maxDepth { // A type may be its own element.
		switch t.Kind() {
		case reflect.Slice, reflect.Array, reflect.Map:
			t = t.Elem()
		case reflect.Func:
			return t.String() != "nn.Func"
		case reflect.Interface:
			_, isLayer := t.MethodByName("Forward")
			return !isLayer
		default:
			return false
		}
	}
	return false
}

// check reports the first parameter found that is not among the named ones.
func (h *hiddenParams) check(named map[*Param]int) error {
	for _, hidden := range h.found {
		if _, ok := named[hidden.param]; !ok {
			return errors.New(hidden.problem())
		}
	}
	return nil
}
