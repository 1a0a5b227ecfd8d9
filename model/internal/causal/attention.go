package causal

import "github.com/gradus-ml/gradus/autograd"

// Attention is one block's. It takes a batch whose rows each have a cache of their own.
type Attention struct {
	autograd.AttentionOptions
	caches [][]*autograd.KeyValueCache
	block  int
}

// Attention returns that of one block.
func (s Sequences) Attention(block int) Attention {
	return Attention{autograd.AttentionOptions{Causal: true, Segments: s.Segments}, s.Caches, block}
}

// Self is [autograd.Var.SelfAttention].
func (a Attention) Self(qkv *autograd.Var, heads int) *autograd.Var {
	return a.eachRow(func(row int) *autograd.Var { return a.rows(qkv, row).SelfAttention(heads, a.options(row)) })
}

// Grouped is [autograd.Var.GroupedAttention].
func (a Attention) Grouped(q, k, v *autograd.Var) *autograd.Var {
	return a.eachRow(func(row int) *autograd.Var {
		return a.rows(q, row).GroupedAttention(a.rows(k, row), a.rows(v, row), a.options(row))
	})
}

// eachRow calls attend once for all rows, unless they have a cache each.
func (a Attention) eachRow(attend func(row int) *autograd.Var) *autograd.Var {
	if len(a.caches) <= 1 {
		return attend(0)
	}
	attended := make([]*autograd.Var, len(a.caches))
	for row := range attended {
		attended[row] = attend(row)
	}
	return autograd.Concat(0, attended...)
}

func (a Attention) rows(x *autograd.Var, row int) *autograd.Var {
	if len(a.caches) <= 1 {
		return x
	}
	return x.Slice(0, row, row+1)
}

func (a Attention) options(row int) autograd.AttentionOptions {
	if a.caches != nil {
		a.Cache = a.caches[row][a.block]
	}
	return a.AttentionOptions
}
