package param_test

import (
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/core/param"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
)

func weight() *nn.Param { return nn.NewParam(nn.Constant(0), 1) }

type (
	Base    struct{ Gain *nn.Param }
	private struct{ Shift *nn.Param }
	sealed  struct{ w *nn.Param }
	node    struct {
		W            *nn.Param
		Child, Owner *node
		parent       *node
	}
	selfSlice []selfSlice
)

// describe writes each parameter as name=alias@block.
func describe(tree *param.Tree) string {
	var words []string
	for _, p := range tree.Params {
		word := strings.Join(append([]string{p.Name}, p.Aliases...), "=")
		words = append(words, strings.TrimSuffix(word+"@"+p.Block, "@"))
	}
	return strings.Join(words, " ")
}

func TestNames(t *testing.T) {
	shared, norm, cyclic := weight(), nn.NewRMSNorm(1), &node{W: weight(), Child: &node{W: weight()}}
	cyclic.Child.Owner, cyclic.Child.parent = cyclic, cyclic
	for _, c := range []struct {
		module any
		want   string
	}{
		{weight(), "weight"},
		{&struct{ OutProj, QKVWeight, FC1, Layer2Norm, MLP, Already_Cut, Missing *nn.Param }{
			weight(), weight(), weight(), weight(), weight(), weight(), nil,
		}, "out_proj qkv_weight fc1 layer2_norm mlp already_cut"},
		{&struct {
			A *nn.Param `nn:"attn.c"`
			B *nn.Param `nn:"-"`
			c *nn.Param `nn:"-"`
		}{weight(), weight(), weight()}, "attn.c"},
		{&struct {
			Base
			*private
			Named Base
		}{Base{weight()}, &private{weight()}, Base{weight()}}, "gain shift named.gain"},
		{map[string]any{"b": weight(), "a": [1]Base{{weight()}}, "data": []float32{1}}, "a.0.gain@a.0 b"},
		{nn.Sequential{nn.Dropout{}, nn.Sequential{norm}}, "1.0.weight@1"},
		{[]*nn.RMSNorm{norm, norm}, "0.weight=1.weight"},
		{[][]*nn.Param{{shared, shared}}, "0.0=0.1@0"},
		{cyclic, "w child.w"},
		{selfSlice{nil}, ""},
		// Unexported fields are fine if they hide nothing.
		{&struct {
			Norm              *nn.RMSNorm
			again, activation nn.Layer
			empty             []*nn.Linear
			Tape              *autograd.Tape
			optimizer         *optim.Optimizer
		}{norm, norm, nn.Dropout{Rate: 0.1}, []*nn.Linear{}, autograd.NewTape(autograd.TapeOptions{}), mt.Must(optim.NewSGD(weight(), optim.SGDOptions{}))}, "norm.weight"},
	} {
		if tree, err := param.Walk(c.module); err != nil || describe(tree) != c.want {
			t.Errorf("%T gives %q, %v; want %q", c.module, describe(tree), err, c.want)
		}
	}
}

func TestModulesKeepTheirFirstName(t *testing.T) {
	norm := nn.NewRMSNorm(1)
	root := &struct{ H []*nn.RMSNorm }{[]*nn.RMSNorm{norm, norm}}
	modules := mt.Must(param.Walk(root)).Modules
	if len(modules) != 2 || modules[norm] != "h.0" || !param.HasIdentity(norm) || param.HasIdentity(nn.Sequential{}) {
		t.Errorf("the modules are %v", modules)
	}
}

func TestNoParameterIsLostInSilence(t *testing.T) {
	endless := map[string]any{}
	endless["self"] = endless
	for _, c := range []struct {
		module any
		want   string
	}{
		{nil, "<nil> is not a module"},
		{42, "int is not a module"},
		{&sealed{weight()}, "the field w of param_test.sealed"},
		{&struct{ inner *sealed }{&sealed{weight()}}, "the field inner"},
		{&struct{ layers []nn.Layer }{[]nn.Layer{nn.Dropout{}, nn.NewLinear(1, 1)}}, "the field layers"},
		{&struct{ byName map[string]Base }{map[string]Base{"a": {weight()}}}, "the field byName"},
		{&struct{ Experts map[int]*nn.Linear }{map[int]*nn.Linear{3: nn.NewLinear(1, 1)}}, "use string keys"},
		{map[string]any{"a.gain": weight(), "a": Base{weight()}}, `two parameters are named "a.gain"`},
		{endless, "nested more than"},
	} {
		_, err := param.Walk(c.module)
		mt.WantError(t, err, c.want)
	}
}
