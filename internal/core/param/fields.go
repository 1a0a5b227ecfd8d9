package param

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Named is a parameter with its names.
type Named struct {
	Name    string
	Aliases []string // the other names of a tied parameter
	Param   *Param
	Field   *Param // what the module holds: Param, or a copy of it
	// Block is the name of the outermost slice element that holds the
	// parameter, such as "h.3". It is empty if there is none, or several.
	Block string
}

// A Site is one of the places in which a module holds a parameter.
type Site struct {
	Param   *Param
	Layer   reflect.Type // of the innermost struct around it, or nil
	InBlock bool
}

// Tree is what a walk found.
type Tree struct {
	Params  []Named        // in field order, each once
	Sites   []Site         // in field order
	Modules map[any]string // the name of each pointer to a struct
	// Opaque names a field that may lead to parameters in a way that no walk can follow, such as a function.
	Opaque string
}

// Walk finds the parameters of module, which is a pointer to a struct, a
// slice, an array or a map with string keys of such, or a parameter.
//
// A field's name is its `nn` tag, or else its Go name in snake case. The tag
// "-" skips a field, and an embedded struct adds nothing to the name. A parameter
// that only an unexported field leads to is an error.
func Walk(module any) (*Tree, error) { return walk(module, nil) }

// A Field is a place in a module that holds an interface, and may be given another value.
type Field struct {
	Name string
	Get  func() reflect.Value // of the interface's type
	Set  func(reflect.Value)
}

// Fields returns those that [Walk] comes by. They don't keep a value alive once it is replaced.
func Fields(module any) (fields []Field, err error) {
	_, err = walk(module, &fields)
	return fields, err
}

func walk(module any, fields *[]Field) (*Tree, error) {
	if t := reflect.TypeOf(module); t == nil || !slices.Contains(moduleKinds, t.Kind()) {
		return &Tree{}, fmt.Errorf("%T is not a module: pass a pointer to a struct with exported fields that hold parameters", module)
	}
	w := walker{
		tree:  &Tree{Modules: map[any]string{}},
		index: map[*Param]int{}, taken: map[string]bool{}, open: map[any]bool{}, found: fields,
	}
	w.walk(reflect.ValueOf(module), "", "")
	if w.err == nil {
		w.err = w.hidden.check(w.index)
	}
	return w.tree, w.err
}

// moduleKinds includes functions, which may be layers without parameters.
var moduleKinds = []reflect.Kind{reflect.Pointer, reflect.Struct, reflect.Slice, reflect.Array, reflect.Map, reflect.Func}

type walker struct {
	tree   *Tree
	index  map[*Param]int
	taken  map[string]bool
	open   map[any]bool // the pointers being walked, so that a cycle ends
	found  *[]Field     // nil unless they are wanted
	layer  reflect.Type // of the struct being walked
	depth  int
	hidden hiddenParams
	err    error
}

// maxDepth limits the nesting of values, each pointer and interface counted.
const maxDepth = 1000

var paramType = reflect.TypeFor[*Param]()

func isParam(t reflect.Type) bool { return t.Kind() == reflect.Pointer && t.ConvertibleTo(paramType) }

// isParamValue reports whether t is a parameter that is held by value.
func isParamValue(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.ConvertibleTo(paramType.Elem())
}

// paramIn returns the parameter that v, of such a type, is. v may have come through an unexported field.
func paramIn(v reflect.Value) *Param {
	if v.CanAddr() {
		return (*Param)(v.Addr().UnsafePointer())
	}
	return (*Param)(v.FieldByName("self").UnsafePointer())
}

func (w *walker) walk(v reflect.Value, name, block string) {
	if w.err != nil || !v.IsValid() || !mayHoldParams(v.Type()) {
		return
	}
	if w.depth == maxDepth {
		w.err = fmt.Errorf("the module is nested more than %d deep at %.60q: does a slice or a map hold itself?", maxDepth, name)
		return
	}
	w.depth++
	defer func() { w.depth-- }()
	switch v.Kind() {
	case reflect.Interface:
		if w.found != nil && v.CanSet() {
			*w.found = append(*w.found, Field{name, func() reflect.Value { return v }, v.Set})
		}
		w.walk(v.Elem(), name, block)
	case reflect.Pointer:
		w.pointer(v, name, block)
	case reflect.Func:
		if !v.IsNil() && hides(v.Type()) {
			w.tree.Opaque = name
		}
	case reflect.Struct:
		if isParamValue(v.Type()) {
			w.add(paramIn(v), name, block)
		} else {
			w.fields(v, name, block)
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			element := join(name, strconv.Itoa(i))
			if block == "" {
				w.walk(v.Index(i), element, element)
			} else {
				w.walk(v.Index(i), element, block)
			}
		}
	case reflect.Map:
		if v.Type().Key().Kind() != reflect.String {
			w.hidden.search(v, func() string {
				return fmt.Sprintf("%q holds parameters but is a %v: use string keys, which can name them", name, v.Type())
			})
			return
		}
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for _, key := range keys {
			if w.found != nil && v.CanInterface() && v.Type().Elem().Kind() == reflect.Interface {
				get, set := func() reflect.Value { return v.MapIndex(key) }, func(to reflect.Value) { v.SetMapIndex(key, to) }
				*w.found = append(*w.found, Field{join(name, key.String()), get, set})
			}
			w.walk(v.MapIndex(key), join(name, key.String()), block)
		}
	}
}

func (w *walker) pointer(v reflect.Value, name, block string) {
	switch {
	case v.IsNil():
	case isParam(v.Type()):
		w.add(v.Convert(paramType).Interface().(*Param), name, block)
	case !v.CanInterface(): // an embedded pointer to an unexported type
		w.walk(v.Elem(), name, block)
	case !w.open[v.Interface()]:
		module := v.Interface()
		if _, seen := w.tree.Modules[module]; !seen {
			w.tree.Modules[module] = name
		}
		w.open[module] = true
		w.walk(v.Elem(), name, block)
		delete(w.open, module)
	}
}

func (w *walker) fields(v reflect.Value, name, block string) {
	defer func(outer reflect.Type) { w.layer = outer }(w.layer)
	w.layer = v.Type()
	for i := range v.NumField() {
		field := v.Type().Field(i)
		switch tag := field.Tag.Get("nn"); {
		case tag == "-":
		case field.Anonymous && tag == "" && !isParam(field.Type) && !isParamValue(field.Type) && (field.IsExported() || isStruct(field.Type)):
			w.walk(v.Field(i), name, block)
		case !field.IsExported():
			if hides(field.Type) {
				w.tree.Opaque = join(name, field.Name)
			}
			w.hidden.search(v.Field(i), func() string {
				return fmt.Sprintf("the field %s of %v holds parameters but is not exported: export it, or tag it `nn:\"-\"`", field.Name, v.Type())
			})
		case tag != "":
			w.walk(v.Field(i), join(name, tag), block)
		default:
			w.walk(v.Field(i), join(name, snakeCase(field.Name)), block)
		}
	}
}

func (w *walker) add(field *Param, name, block string) {
	if name == "" {
		name = "weight"
	}
	p := field.Original()
	if p == nil || p.Serial() == 0 {
		w.err = fmt.Errorf("the parameter %q has no shape: make it with nn.NewParam", name)
		return
	}
	if w.taken[name] {
		w.err = fmt.Errorf("two parameters are named %q: give one field another `nn` tag", name)
	}
	w.taken[name] = true
	w.tree.Sites = append(w.tree.Sites, Site{p, w.layer, block != ""})
	i, tied := w.index[p]
	if !tied {
		w.index[p] = len(w.tree.Params)
		w.tree.Params = append(w.tree.Params, Named{Name: name, Param: p, Field: field, Block: block})
		return
	}
	first := &w.tree.Params[i]
	first.Aliases = append(first.Aliases, name)
	if first.Block != block {
		first.Block = ""
	}
}

func isStruct(t reflect.Type) bool {
	return t.Kind() == reflect.Struct || t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Struct
}

// mayHoldParams reports whether a walk has to look inside values of type t.
func mayHoldParams(t reflect.Type) bool {
	for range maxDepth { // A type may be its own element.
		switch t.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
			t = t.Elem()
		default:
			return t.Kind() == reflect.Struct || t.Kind() == reflect.Interface || t.Kind() == reflect.Func
		}
	}
	return false
}

func join(prefix, name string) string {
	if prefix == "" {
		return name
	}
	return prefix + "." + name
}

// snakeCase turns OutProj into out_proj, and QKVWeight into qkv_weight.
func snakeCase(name string) string {
	runes := []rune(name)
	var out strings.Builder
	for i, r := range runes {
		startsWord := i > 0 && unicode.IsUpper(r) && runes[i-1] != '_' &&
			(!unicode.IsUpper(runes[i-1]) || i+1 < len(runes) && unicode.IsLower(runes[i+1]))
		if startsWord {
			out.WriteByte('_')
		}
		out.WriteRune(unicode.ToLower(r))
	}
	return out.String()
}

// HasIdentity reports whether module can be looked up in [Tree.Modules].
func HasIdentity(module any) bool { return reflect.ValueOf(module).Kind() == reflect.Pointer }
