package compat_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/checkpoint"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/nn"
)

const (
	tinyTraining = "train -layers 1 -heads 2 -width 8 -context 8 -data - -steps 2 -sample-tokens 2 "
	tinySparse   = "bench sparse -input-size 16 -output-size 16 -sparsity-factor 0.5 "
)

// jsonCases between them make every command print every field. Later ones read what earlier ones wrote.
var jsonCases = []struct{ label, line string }{
	{"train", tinyTraining + "-out run -density 0.5 -block 4 -dropout 0.1 -profile"},
	{"train", tinyTraining + "-dry-run"},
	{"train", "train -layers 1 -heads 2 -width 8 -context 32 -steps 0 -out base"},
	{"train", "train -ckpt base -data chats.jsonl -lora 1 -lora-targets c_fc -steps 1 -out adapted"},
	{"ckpt info", "ckpt info adapted"},
	{"verify", "verify -profile"},
	{"generate", "generate -ckpt run -prompt The -n 2 -ignore-eot"},
	{"evaluate", "evaluate -ckpt run -data - -stride 4"},
	{"evaluate -choices", "evaluate -ckpt run -choices questions.jsonl"},
	{"tokenize -o", "tokenize -tokenizer bytes -o tokens.bin -"},
	{"tokenize -print", "tokenize -tokenizer bytes -print -"},
	{"tokenize -learn", "tokenize -learn 257 -o learned -"},
	{"ckpt info", "ckpt info run"},
	{"ckpt info", "ckpt info unusual"},
	{"ckpt convert", "ckpt convert run converted"},
	{"bench gemm", "bench gemm -rows 2 -width 4 -vocab 4 -rounds 1 -round-time 1us"},
	{"bench gru", "bench gru -batch 1 -seq 2 -width 4 -warmup 0 -steps 1"},
	{"bench remote", "bench remote -entries 4 -elements 64 -rounds 1"},
	{"bench sparse", tinySparse + "-report-plan -report-times -report-dense-gradw-serial-splits"},
	{"bench sparse", tinySparse + `-plan-only -plan-constraints {"useDense":false}`},
	{"-version", "ckpt -version"},
}

// declaredLines are read from the source, since no tiny input is sure to print them: one needs a
// reference with GPT-2's vocabulary, and the other a sample from the profiler's timer.
var declaredLines = []struct{ prefix, dir, structure string }{
	{"verify event=rounding ", "../cmd/verify", "roundingLine"},
	{"bench sparse .profile[]", "../internal/cli/sparsebench", "Share"},
}

func TestJSONFields(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	exportUnusualModel(t, filepath.Join(s.dir, "unusual"))
	check(t, os.WriteFile(filepath.Join(s.dir, "chats.jsonl"), []byte(`{"prompt": "a", "completion": "b"}`+"\n"+`{"prompt": "c", "completion": "d"}`), 0o666))
	check(t, os.WriteFile(filepath.Join(s.dir, "questions.jsonl"), []byte(`{"ctx": "a", "endings": ["b", "c"], "label": 0}`), 0o666))
	var facts []string
	add := func(label string, lines []object) {
		for _, line := range lines {
			prefix := label + " "
			if event, ok := line["event"]; ok {
				prefix += fmt.Sprintf("event=%v ", event)
			}
			facts = append(facts, fieldFacts(prefix, line)...)
		}
	}
	for _, c := range jsonCases {
		add(c.label, s.json(c.line+" -threads 1"))
	}
	add("metrics.jsonl", parseLines(t, readFile(t, s.dir, "run", "metrics.jsonl")))
	for _, d := range declaredLines {
		facts = append(facts, declaredFacts(t, d.prefix, d.dir, d.structure)...)
	}
	holdToList(t, "testdata/json.txt", facts)
}

// exportUnusualModel writes a model with all the settings that ckpt info leaves out when they are the usual ones.
func exportUnusualModel(t *testing.T, path string) {
	model, err := gpt2.New(gpt2.Config{
		Layers: 1, Heads: 1, Width: 4, Vocab: 8, Context: 4,
		MLPWidth: 6, Epsilon: 1e-6, ExactGELU: true, UnscaledAttention: true, ScaleByLayer: true, UntiedHead: true,
	})
	check(t, err)
	check(t, nn.Init(model, 1))
	check(t, checkpoint.Export(t.Context(), path, model, checkpoint.ExportOptions{}))
}

// fieldFacts names each value inside v as jq would, with its type.
func fieldFacts(path string, v any) (facts []string) {
	switch v := v.(type) {
	case object:
		for key, value := range v {
			facts = append(facts, fieldFacts(path+"."+key, value)...)
		}
	case []any:
		for _, value := range v {
			facts = append(facts, fieldFacts(path+"[]", value)...)
		}
	case float64, nil: // null is a number that is not finite
		return []string{path + ": number"}
	default:
		return []string{fmt.Sprintf("%s: %T", path, v)}
	}
	return facts
}

func declaredFacts(t *testing.T, prefix, dir, structure string) (facts []string) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	check(t, err)
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		check(t, err)
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.TypeSpec); ok && spec.Name.Name == structure {
				for _, field := range spec.Type.(*ast.StructType).Fields.List {
					name, _, _ := strings.Cut(reflect.StructTag(strings.Trim(field.Tag.Value, "`")).Get("json"), ",")
					kind := strings.NewReplacer("float64", "number", "int64", "number", "int", "number").Replace(types.ExprString(field.Type))
					facts = append(facts, prefix+"."+name+": "+kind)
				}
			}
		}
	}
	return facts
}
