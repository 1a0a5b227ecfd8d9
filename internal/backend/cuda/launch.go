package cuda

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"regexp"
	"strconv"
	"sync"

	"github.com/gradus-ml/gradus/internal/backend/cuda/driver"
	"github.com/gradus-ml/gradus/internal/backend/cuda/kernels"
)

// These are as in the kernels.
const (
	warp        = 32
	perThread   = 4
	mostThreads = 256 // in a block, unless a kernel says otherwise
)

// A parameter is one of a kernel's, as its PTX declares it.
type parameter struct {
	size, alignment int
	float           bool
}

// A signature is read from the PTX, so that no call can disagree with it.
type signature struct {
	module     int
	threads    int // the most in a block
	parameters []parameter
}

var signatures = sync.OnceValue(func() map[string]signature {
	entry := regexp.MustCompile(`\.entry (\w+)\(([^)]*)\)\s*(?:\.maxntid (\d+))?`)
	declaration := regexp.MustCompile(`\.param (?:\.align (\d+) )?\.([bfsu])(\d+) \w+(?:\[(\d+)\])?`)
	all := map[string]signature{}
	for module, text := range kernels.PTX() {
		for _, found := range entry.FindAllStringSubmatch(text, -1) {
			bound, _ := strconv.Atoi(found[3])
			s := signature{module: module, threads: cmp.Or(bound, mostThreads)}
			for _, d := range declaration.FindAllStringSubmatch(found[2], -1) {
				number := func(i int) int { n, _ := strconv.Atoi(d[i]); return n }
				s.parameters = append(s.parameters, parameter{cmp.Or(number(4), number(3)/8), cmp.Or(number(1), number(3)/8), d[2] == "f"})
			}
			all[found[1]] = s
		}
	}
	return all
})

type launcher struct {
	modules   []*driver.Module
	functions map[string]driver.Function // those launched so far
	arguments []byte
}

func (g *gpu) loadKernels() error {
	g.functions = map[string]driver.Function{}
	for _, text := range kernels.PTX() {
		module, err := g.device.LoadModule(text)
		if err != nil {
			return err
		}
		g.modules = append(g.modules, module)
	}
	return nil
}

// launch queues a kernel. An argument is a buffer, a number, a bool, or a struct without padding.
func (g *gpu) launch(name string, blocks, threads int, arguments ...any) {
	s, ok := signatures()[name]
	if !ok || len(s.parameters) != len(arguments) || threads > s.threads {
		panic(fmt.Sprintf("cuda: there is no kernel %s with %d parameters for %d threads", name, len(arguments), threads))
	}
	if blocks == 0 || g.failure != nil {
		return
	}
	packed := g.arguments[:0]
	for i, p := range s.parameters {
		packed = append(packed, make([]byte, -len(packed)&(p.alignment-1))...)
		start := len(packed)
		if packed = g.appendArgument(packed, p, arguments[i]); len(packed)-start != p.size {
			panic(fmt.Sprintf("cuda: parameter %d of %s can't take %#v", i, name, arguments[i]))
		}
	}
	g.arguments = packed
	function, loaded := g.functions[name]
	if !loaded {
		var err error
		function, err = g.modules[s.module].Function(name)
		if g.check(err); err != nil {
			return
		}
		g.functions[name] = function
	}
	if err := g.device.Launch(function, blocks, threads, packed); err != nil {
		g.check(fmt.Errorf("launching %s: %w", name, err))
	}
}

// appendArgument appends nothing if the argument doesn't suit the parameter.
func (g *gpu) appendArgument(packed []byte, p parameter, argument any) []byte {
	order := binary.LittleEndian
	integer := func(n int64) []byte {
		switch {
		case p.float:
		case p.size == 8:
			return order.AppendUint64(packed, uint64(n))
		case n == int64(int32(n)):
			return order.AppendUint32(packed, uint32(n))
		}
		return packed
	}
	switch v := argument.(type) {
	case buffer:
		return order.AppendUint64(packed, uint64(g.pointer(v)))
	case int:
		return integer(int64(v))
	case int64:
		return integer(v)
	case bool:
		return integer(oneIf(v))
	case float64:
		if !p.float {
			return packed
		}
		return order.AppendUint32(packed, math.Float32bits(float32(v)))
	}
	if whole, err := binary.Append(packed, order, argument); err == nil {
		return whole
	}
	return packed
}

func oneIf(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// threadsFor returns a power of two, from a warp to most, that has at least n threads if it can.
func threadsFor(n, most int) int { return min(max(1<<bits.Len(uint(max(n, 1)-1)), warp), most) }

// launchEach is for a kernel that calls each on n elements.
func (g *gpu) launchEach(name string, n int, arguments ...any) {
	g.launchThreads(name, ceilDiv(n, perThread), arguments...)
}

// launchThreads starts at least n threads.
func (g *gpu) launchThreads(name string, n int, arguments ...any) {
	threads := threadsFor(n, mostThreads)
	g.launch(name, ceilDiv(n, threads), threads, arguments...)
}

// launchRows gives a block to each row of x.
func (g *gpu) launchRows(name string, x buffer, cols int, arguments ...any) {
	g.launch(name, x.Len()/max(cols, 1), threadsFor(cols/8, 1024), arguments...)
}
