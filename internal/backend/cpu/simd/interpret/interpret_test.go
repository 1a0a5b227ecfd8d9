package interpret

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// doubleFirst doubles the first four values of x, under the mask that is its one constant.
const doubleFirst = `
DATA constants<>+0(SB)/4, $0x0000000f
TEXT ·double(SB), NOSPLIT, $0-24
	MOVQ      x_base+0(FP), AX
	KMOVW     constants<>+0(SB), K1
	VMOVUPS.Z (AX), K1, Z0
	VADDPS    Z0, Z0, Z0
	VMOVUPS   Z0, K1, (AX)
	VZEROUPPER
	RET
`

func run(t *testing.T, text string, x []float32) (fault string) {
	source, err := parse(text)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { fault = fmt.Sprint(recover()) }()
	source.call(source.functions["double"], reflect.TypeFor[func([]float32)](), []reflect.Value{reflect.ValueOf(x)})
	return ""
}

func TestMaskedLanesAreLeftAlone(t *testing.T) {
	x := []float32{1, 2, 3, 4, 5}
	if fault := run(t, doubleFirst, x); fault != "<nil>" || !slices.Equal(x, []float32{2, 4, 6, 8, 5}) {
		t.Errorf("got %v with the fault %s", x, fault)
	}
}

func TestFaultsAreCaught(t *testing.T) {
	x := make([]float32, 4)
	for want, fault := range map[string]string{
		"out of bounds":         run(t, doubleFirst, x[:3]),
		"VZEROUPPER is missing": run(t, strings.ReplaceAll(doubleFirst, "VZEROUPPER", ""), x),
		"K0 can't be a mask":    run(t, strings.ReplaceAll(doubleFirst, "K1", "K0"), x),
	} {
		if !strings.Contains(fault, want) {
			t.Errorf("got the fault %q, want %q", fault, want)
		}
	}
	if _, err := parse("\tCPUID\n"); err == nil {
		t.Error("an unknown instruction was accepted")
	}
}
