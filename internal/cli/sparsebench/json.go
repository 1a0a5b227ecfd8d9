package sparsebench

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/sparse"
)

// maxJSON is far above any real use. No key is read below the second level.
const maxJSON = 1 << 16

// ApplyOptions overrides those of the options that a JSON object names.
func ApplyOptions(options *sparse.PlanOptions, text string) error {
	partials, budget := options.Partials.String(), (*int64)(nil)
	err := decodeObject([]byte(text), map[string]any{
		"doGradAPass": &options.InputGradient, "doGradWPass": &options.WeightGradient,
		"partialsType": &partials, "headroom": &options.Headroom, "memoryBudgetBytes": &budget,
	})
	if err != nil {
		return err
	}
	if err := setPositive("memoryBudgetBytes", &options.MemoryBudget, budget); err != nil {
		return err
	}
	options.Partials, err = ParsePrecision(partials)
	return err
}

// ApplyConstraints overrides the planner as a JSON object says.
func ApplyConstraints(options *sparse.PlanOptions, text string) error {
	partition := json.RawMessage("{}")
	if err := decodeObject([]byte(text), map[string]any{"useDense": &options.UseDense, "partition": &partition}); err != nil {
		return err
	}
	var x, y, z *int
	if err := decodeObject(partition, map[string]any{"x": &x, "y": &y, "z": &z}); err != nil {
		return fmt.Errorf("partition: %w", err)
	}
	p := &options.Partition
	return cmp.Or(setPositive("x", &p.OutputBuckets, x), setPositive("y", &p.InputBuckets, y), setPositive("z", &p.BatchSlices, z))
}

// setPositive refuses a zero, which the options would take for their default.
func setPositive[T int | int64](key string, dst, given *T) error {
	if given == nil {
		return nil
	}
	if *given < 1 {
		return fmt.Errorf("%q is %d, but must be at least 1", key, *given)
	}
	*dst = *given
	return nil
}

// decodeObject stores each key's value in its field. Unlike a struct's, the keys must match exactly.
func decodeObject(text []byte, fields map[string]any) error {
	if len(text) > maxJSON {
		return fmt.Errorf("the JSON has %d bytes, above the limit of %d", len(text), maxJSON)
	}
	var object map[string]json.RawMessage
	err := json.Unmarshal(text, &object)
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("not JSON: %w", err)
	}
	if err != nil || object == nil {
		return errors.New("not a JSON object; put keys and values in braces")
	}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		field, ok := fields[key]
		if !ok {
			return fmt.Errorf("unknown key %.40q; choose from %s", key, strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		}
		if value := object[key]; string(value) == "null" || json.Unmarshal(value, field) != nil {
			return fmt.Errorf("%q can't be %.40s; give %s", key, value, kindOf(field))
		}
	}
	return nil
}

func kindOf(field any) string {
	switch field.(type) {
	case *bool, **bool:
		return "true or false"
	case *string:
		return "a string"
	case **float64:
		return "a number"
	case *json.RawMessage:
		return "an object"
	}
	return "a whole number"
}
