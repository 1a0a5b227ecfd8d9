package optim

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/format/safetensors"
	"github.com/gradus-ml/gradus/internal/store/weightio"
)

const (
	stateKey     = "gradus_optimizer"
	stateVersion = 1
)

// summary is the part of the state that is not tensors. It is JSON in the file's metadata.
type summary struct {
	Version    int            `json:"version"`
	Rule       string         `json:"rule"`
	Steps      int            `json:"steps"`
	ParamSteps map[string]int `json:"param_steps"` // of the parameters that have been updated
}

// Save writes the optimizer's state as safetensors, with names such as
// h.0.ln_1.weight.exp_avg. Options are not part of it. For a module placed on
// replicas every replica calls it, and all but one pass io.Discard.
func (o *Optimizer) Save(w io.Writer) error {
	if err := o.checkOwner(); err != nil {
		return err
	}
	s := summary{Version: stateVersion, Rule: o.rule.name(), Steps: o.steps, ParamSteps: map[string]int{}}
	for _, e := range o.entries {
		if o.owns(e) && e.param.Updates() > 0 {
			s.ParamSteps[e.name] = e.param.Updates()
		}
	}
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return weightio.WriteState(w, o.stateItems(s), map[string]string{stateKey: string(text)})
}

// Load replaces the optimizer's state by one that [Optimizer.Save] wrote for the
// same kind of optimizer and module. A file that doesn't match, or that can seek
// and is cut short, changes nothing. After any other failure, load again or make a new optimizer.
func (o *Optimizer) Load(r io.Reader) error {
	if err := o.checkOwner(); err != nil {
		return err
	}
	header, err := safetensors.ReadHeader(r, -1)
	if err != nil {
		return err
	}
	s, err := o.readSummary(header.Metadata[stateKey])
	if err != nil {
		return err
	}
	if err := weightio.ReadState(r, header, o.stateItems(s)); err != nil {
		return err
	}
	o.steps = s.Steps
	for _, e := range o.entries {
		if updates := s.ParamSteps[e.name]; updates > 0 {
			e.param.SetUpdates(updates)
		} else if o.owns(e) {
			if err := o.resetState(e); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *Optimizer) readSummary(text string) (summary, error) {
	var s summary
	if err := json.Unmarshal([]byte(text), &s); err != nil && s.Version <= stateVersion { // A later one's fields may have other types.
		return s, errors.New("the file holds no optimizer state: give one that an optimizer saved")
	}
	if s.Version != stateVersion {
		return s, fmt.Errorf("the optimizer state has format version %d, and this gradus reads %d: upgrade gradus", s.Version, stateVersion)
	}
	if s.Rule != o.rule.name() {
		return s, fmt.Errorf("the state is of the optimizer %.20q, and this one is %q", s.Rule, o.rule.name())
	}
	damaged := s.Steps < 0 || s.Steps > math.MaxInt/2
	for _, steps := range s.ParamSteps {
		damaged = damaged || steps < 1 || steps > s.Steps
	}
	if damaged {
		return s, errors.New("the optimizer state's step counts are impossible, so the file is damaged")
	}
	return s, o.checkNames(s)
}

// checkNames refuses the state of another module, which may have no tensors to show that.
func (o *Optimizer) checkNames(s summary) error {
	foreign := maps.Clone(s.ParamSteps)
	for _, e := range o.entries {
		if o.owns(e) {
			delete(foreign, e.name)
		}
	}
	if len(foreign) > 0 {
		return fmt.Errorf("the state is of another model: this optimizer lacks %d of its parameters, such as %.80q",
			len(foreign), slices.Min(slices.Collect(maps.Keys(foreign))))
	}
	return nil
}

func (o *Optimizer) stateItems(s summary) []weightio.Item {
	var items []weightio.Item
	for _, e := range o.entries {
		if s.ParamSteps[e.name] == 0 {
			continue
		}
		for i, state := range o.rule.states(e.param) {
			items = append(items, weightio.Item{Name: e.name + "." + state, Param: e.param, Slot: param.State(i)})
		}
	}
	return items
}
