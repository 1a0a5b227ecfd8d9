package optim_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/format/safetensors"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
)

func (j job) state(t testing.TB) []byte {
	var file bytes.Buffer
	mt.OK(t, j.opt.Save(&file))
	return file.Bytes()
}

func TestResumingIsBitForBit(t *testing.T) {
	for name := range cases {
		want := newJob(t, name).trainTo(t, 20)
		for _, stop := range []int{0, 2, 7} { // Rare has no state until the third step.
			for _, used := range []int{0, 4} { // steps that the loading optimizer has behind it
				stopped, resumed := newJob(t, name).trainTo(t, stop), newJob(t, name).trainTo(t, used)
				var stream bytes.Buffer
				mt.OK(t, nn.Save(&stream, stopped.model))
				mt.OK(t, stopped.opt.Save(&stream))
				mt.OK(t, nn.Load(&stream, resumed.model))
				mt.OK(t, resumed.opt.Load(&stream))
				mt.Close(t, name, mt.Weights(resumed.trainTo(t, 20).model), mt.Weights(want.model), 0)
				if !bytes.Equal(resumed.state(t), want.state(t)) {
					t.Errorf("%s: the state differs after resuming at step %d", name, stop)
				}
			}
		}
	}
}

func TestFrozenWeightsHaveNoStateAndDontDecay(t *testing.T) {
	j := newJob(t, "adamw_options")
	nn.Freeze(j.Hidden)
	nn.Freeze(j.Rare.Weight)
	before := mt.Weights(j.Hidden)
	mt.Close(t, "weight", mt.Weights(j.trainTo(t, 4).Hidden), before, 0)
	var names []string
	for _, entry := range mt.Must(safetensors.ReadHeader(bytes.NewReader(j.state(t)), -1)).Entries {
		names = append(names, entry.Name)
	}
	want := strings.Fields("out.weight.exp_avg out.weight.exp_avg_sq out.bias.exp_avg out.bias.exp_avg_sq rare.bias.exp_avg rare.bias.exp_avg_sq")
	if updates := (*param.Param)(j.Hidden.Weight).Updates(); !slices.Equal(names, want) || updates != 0 {
		t.Errorf("the state holds %v, and the frozen weight has had %d updates", names, updates)
	}
}

func TestAWrongStateChangesNothing(t *testing.T) {
	j := newJob(t, "adamw").trainTo(t, 3)
	before, other := j.state(t), string(newJob(t, "adamw").trainTo(t, 6).state(t))
	var weights bytes.Buffer
	mt.OK(t, nn.Save(&weights, j.model))
	for content, want := range map[string]string{
		"":                   "empty",
		weights.String():     "no optimizer state",
		other[:len(other)-1]: "cut short",
		string(newJob(t, "sgd_momentum").state(t)):                                                 `"sgd"`,
		strings.Replace(other, `version\":1`, `version\":2`, 1):                                    "upgrade",
		strings.NewReplacer(`version\":1`, `version\":3`, `\"adamw\"`, `[1,2,3,4]`).Replace(other): "version 3",
		strings.Replace(other, `"steps\":6`, `"steps\":5`, 1):                                      "impossible",
		strings.ReplaceAll(other, "rare.", "gone."):                                                `another model: this optimizer lacks 2 of its parameters, such as "gone.bias"`,
		strings.Replace(other, `"shape":[7,5]`, `"shape":[5,7]`, 1):                                "mis-shaped: hidden.weight.exp_avg",
	} {
		mt.WantError(t, j.opt.Load(strings.NewReader(content)), want)
		if !bytes.Equal(j.state(t), before) {
			t.Fatalf("the refusal %q changed the state", want)
		}
	}

	plain := newJob(t, "sgd").trainTo(t, 1)
	mt.WantError(t, mt.Must(cases["sgd"](nn.NewLinear(1, 1))).Load(bytes.NewReader(plain.state(t))), "another model")
	mt.WantError(t, newJob(t, "sgd_momentum").opt.Load(bytes.NewReader(plain.state(t))), "missing: hidden.weight.momentum_buffer")
}

func FuzzLoad(f *testing.F) {
	muon := func() job {
		j := newJob(f, "adamw")
		hidden := func(p nn.NamedParam) bool { return p.Name == "hidden.weight" }
		j.opt = mt.Must(optim.NewMuon(j.model, optim.MuonOptions{AdamWOptions: optim.AdamWOptions{Rate: 1e-2}, Match: hidden}))
		return j
	}
	var pairs [][2]job
	for _, fresh := range []func() job{func() job { return newJob(f, "adamw") }, func() job { return newJob(f, "sgd_momentum") }, muon} {
		for _, steps := range []int{0, 1, 3} {
			f.Add(fresh().trainTo(f, steps).state(f), uint8(len(pairs)))
		}
		pairs = append(pairs, [2]job{fresh(), fresh()})
	}
	f.Fuzz(func(t *testing.T, file []byte, kind uint8) {
		pair := pairs[int(kind)%len(pairs)]
		j, again := pair[0], pair[1]
		before := j.state(t)
		if err := j.opt.Load(bytes.NewReader(file)); err != nil {
			mt.WantError(t, err)
			if !bytes.Equal(j.state(t), before) {
				t.Fatalf("the refusal %q changed the state", err)
			}
			return
		}
		mt.OK(t, again.opt.Load(bytes.NewReader(j.state(t))))
		if again.opt.Steps() != j.opt.Steps() {
			t.Fatalf("step %d came back as %d", j.opt.Steps(), again.opt.Steps())
		}
	})
}
