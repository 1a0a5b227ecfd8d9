package weightio

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/format/numio"
	"github.com/gradus-ml/gradus/internal/format/safetensors"
)

// Rules say how far a file may differ from the items. They are safetensors.LoadOptions.
type Rules struct {
	Rename                    func(name string) string
	AllowMissing, AllowUnused bool
}

// A Plan says which item each of a file's tensors fills.
type Plan struct {
	Missing []string // items
	Unused  []string // tensors, by their names in the file

	header *safetensors.Header
	owners []*Item // for each entry; nil if it is unused
}

// Match pairs a file's tensors with items. Its error lists what breaks the rules, and the plan then still has its lists.
func Match(header *safetensors.Header, items []Item, rules Rules) (*Plan, error) {
	byName := map[string]*Item{}
	for i := range items {
		for _, name := range append([]string{items[i].Name}, items[i].Aliases...) {
			byName[name] = &items[i]
		}
	}
	plan := &Plan{header: header, owners: make([]*Item, len(header.Entries))}
	found, source := map[*Item]bool{}, map[string]string{}
	var strays, extra, wrong, twice []string
	for i, entry := range header.Entries {
		name := entry.Name
		if rules.Rename != nil {
			name = rules.Rename(name)
		}
		item := byName[name]
		if item == nil {
			plan.Unused = append(plan.Unused, entry.Name)
			if name != "" || rules.Rename == nil {
				strays, extra = append(strays, entry.Name), append(extra, renamed(entry.Name, name))
			}
			continue
		}
		if other, taken := source[name]; taken {
			twice = append(twice, fmt.Sprintf("%.80q and %.80q are both %s", other, entry.Name, name))
		}
		if !fits(entry, item.Param) {
			wrong = append(wrong, fmt.Sprintf("%s is %s%v and should be %s%v",
				name, entry.DType, entry.Shape, storedTypes[item.Param.DType()], item.Param.Shape()))
		}
		plan.owners[i], found[item], source[name] = item, true, entry.Name
	}
	for i := range items {
		if !found[&items[i]] {
			plan.Missing = append(plan.Missing, items[i].Name)
		}
	}
	// A load that loads nothing is a forgotten prefix, whatever the rules allow.
	var faults []string
	nothing := len(found) == 0 && len(items) > 0
	if nothing && rules.AllowMissing {
		faults = append(faults, "no name is in both")
	}
	if nothing || !rules.AllowMissing {
		faults = append(faults, list("missing", plan.Missing)...)
	}
	if nothing || !rules.AllowUnused {
		faults = append(faults, list("extra", extra)...)
	}
	faults = slices.Concat(faults, list("mis-shaped", wrong), list("renamed alike", twice))
	if len(faults) > 0 {
		return plan, fmt.Errorf("the file doesn't match the model: %s", strings.Join(faults, "; "))
	}
	return plan, plan.checkScales(strays)
}

func renamed(from, to string) string {
	if from == to {
		return fmt.Sprintf("%.80q", from)
	}
	return fmt.Sprintf("%.80q as %.80q", from, to)
}

func fits(entry safetensors.Entry, p *param.Param) bool {
	e := numio.Encoding(entry.DType)
	return (e.IsInteger() || e.Size() > 0 && p.DType().IsFloat()) && slices.Equal(entry.Shape, p.Shape())
}

// checkScales refuses an 8-bit tensor whose layer has others that nothing takes. That is
// how quantized weights are stored, and without their scales they would be other numbers.
func (p *Plan) checkScales(strays []string) error {
	layerOf := func(name string) string { return name[:strings.LastIndexByte(name, '.')+1] }
	byLayer := map[string]string{}
	for _, name := range strays {
		byLayer[layerOf(name)] = name
	}
	for i, entry := range p.header.Entries {
		e := numio.Encoding(entry.DType)
		if stray, ok := byLayer[layerOf(entry.Name)]; ok && p.owners[i] != nil && e.Size() == 1 && e != numio.Bool {
			return fmt.Errorf("%.80q is %s, and %.80q beside it is unused, so it seems to be quantized: "+
				`use the unquantized file, or if that is no scale, rename it to ""`, entry.Name, e, stray)
		}
	}
	return nil
}

func list(label string, names []string) []string {
	const most = 20
	if len(names) == 0 {
		return nil
	}
	if len(names) > most {
		names = append(names[:most:most], fmt.Sprintf("and %d more", len(names)-most))
	}
	return []string{label + ": " + strings.Join(names, ", ")}
}
