package vec

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"
)

// printX86 hands the programs to avo, which checks each instruction's operands and knows what extensions it needs.
func printX86(t *Target) ([]byte, error) {
	ctx := build.NewContext()
	if len(t.constants.words) > 0 {
		ctx.StaticGlobal(constantsSymbol)
		ctx.DataAttributes(attr.RODATA | attr.NOPTR)
		for _, word := range t.constants.words {
			ctx.AppendDatum(operand.U32(word))
		}
	}
	methods := map[string]reflect.Value{}
	for _, p := range t.programs {
		ctx.Function(p.name)
		ctx.Signature(p.signature)
		if p.frame == 0 {
			ctx.Attributes(attr.NOSPLIT)
		}
		ctx.AllocLocal(p.frame)
		vectorBytes := t.Lanes * elementBytes
		if p.narrow {
			vectorBytes = 32
		}
		for _, in := range p.code {
			if in.op == "" {
				ctx.Label(string(in.args[0].(label)))
			} else if in.op == vexPairs {
				for _, part := range encodeVEXPairs(in) {
					ctx.Instruction(part)
				}
			} else if !in.vanishes() {
				if !methods[in.op].IsValid() {
					methods[in.op] = reflect.ValueOf(ctx).MethodByName(in.op)
				}
				var operands []reflect.Value
				for _, arg := range in.args {
					operands = append(operands, reflect.ValueOf(x86Operand(arg, vectorBytes)))
				}
				methods[in.op].Call(operands)
			}
		}
	}
	file, err := ctx.Result()
	if err != nil {
		return nil, err
	}
	// The registers are allocated already, so avo's other passes have nothing to do.
	if err := pass.Concat(pass.Func(pass.IncludeTextFlagHeader), pass.FunctionPass(pass.RequiredISAExtensions)).Execute(file); err != nil {
		return nil, err
	}
	for i, fn := range file.Functions() {
		for _, extension := range fn.ISA {
			if !slices.Contains(t.extensions, extension) && (extension != "AVX512VNNI" || !t.programs[i].vnni) {
				return nil, fmt.Errorf("%s needs %s, which the %s set doesn't promise", fn.Name, extension, t.Name)
			}
		}
	}
	return printer.NewGoAsm(printer.Config{Name: generatorName}).Print(file)
}

func x86Operand(arg any, vectorBytes int) operand.Op {
	switch arg := arg.(type) {
	case *register:
		return x86Register(arg, vectorBytes)
	case view:
		return x86Register(arg.register, arg.bytes)
	case address:
		at := operand.Mem{Base: x86Register(arg.base, 0), Disp: arg.offset}
		if arg.index != nil {
			at = at.Idx(x86Register(arg.index, 0), uint8(arg.scale()))
		}
		return at
	case label:
		return operand.LabelRef(arg)
	case int:
		return operand.I32(arg)
	}
	return arg.(operand.Op)
}

func x86Register(r *register, vectorBytes int) reg.Register {
	switch r.class {
	case general:
		return reg.GeneralPurpose.Lookup(reg.Index(r.number), reg.S64)
	case opmask:
		return reg.Opmask.Lookup(reg.Index(r.number), reg.S64)
	}
	return reg.Vector.Lookup(reg.Index(r.number), map[int]reg.Spec{16: reg.S128, 32: reg.S256, 64: reg.S512}[vectorBytes])
}
