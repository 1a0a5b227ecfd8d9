package pretoken

import (
	"slices"

	"github.com/dlclark/regexp2/v2/syntax"
)

// A reach is what part of a regular expression can do with two characters, previous and next.
// If it never tests for next straight after taking previous, the end of the text would do as well as next.
type reach struct {
	mayBeEmpty bool
	takes      bool // it may take previous
	ends       bool // it may take previous last
	starts     bool // it may accept next first, or tell it from the end of the text
	crosses    bool // it may accept next after previous, or looks behind

	sureEmpty bool // it matches nothing, wherever it is tried
	alone     bool // it matches previous alone, wherever that is
}

var (
	nothing  = reach{mayBeEmpty: true, sureEmpty: true}
	anything = reach{mayBeEmpty: true, takes: true, ends: true, starts: true, crosses: true}
)

func reachOf(n *syntax.RegexNode, previous, next rune) reach {
	character := func(has func(rune) bool) reach {
		return reach{takes: has(previous), ends: has(previous), alone: has(previous), starts: has(next)}
	}
	switch {
	case n.Options&syntax.RightToLeft != 0:
		return anything
	case n.IsOneFamily():
		return character(func(r rune) bool { return r == n.Ch }).repeated(n, n.T != syntax.NtOne)
	case n.IsNotoneFamily():
		return character(func(r rune) bool { return r != n.Ch }).repeated(n, n.T != syntax.NtNotone)
	case n.IsSetFamily():
		return character(n.Set.CharIn).repeated(n, n.T != syntax.NtSet)
	}
	all := nothing
	switch n.T {
	case syntax.NtEmpty, syntax.NtUpdateBumpalong:
	case syntax.NtNothing:
		return reach{}
	case syntax.NtEol, syntax.NtEnd, syntax.NtEndZ:
		return reach{mayBeEmpty: true, starts: true, crosses: n.T == syntax.NtEndZ && previous == '\n'}
	case syntax.NtMulti:
		for _, ch := range n.Str {
			all = all.then(character(func(r rune) bool { return r == ch }))
		}
	case syntax.NtAlternate:
		all = reach{}
		for _, child := range n.Children {
			all = all.or(reachOf(child, previous, next))
		}
	case syntax.NtConcatenate, syntax.NtCapture, syntax.NtGroup, syntax.NtAtomic, syntax.NtLoop, syntax.NtLazyloop:
		for _, child := range n.Children {
			all = all.then(reachOf(child, previous, next))
		}
		return all.repeated(n, slices.Contains([]syntax.NodeType{syntax.NtLoop, syntax.NtLazyloop}, n.T))
	case syntax.NtPosLook, syntax.NtNegLook:
		inner := reachOf(n.Children[0], previous, next)
		return reach{mayBeEmpty: true, starts: inner.starts, crosses: inner.crosses}
	default:
		return anything
	}
	return all
}

func (a reach) then(b reach) reach {
	return reach{
		mayBeEmpty: a.mayBeEmpty && b.mayBeEmpty,
		takes:      a.takes || b.takes,
		ends:       b.ends || a.ends && b.mayBeEmpty,
		starts:     a.starts || a.mayBeEmpty && b.starts,
		crosses:    a.crosses || b.crosses || a.ends && b.starts,
		sureEmpty:  a.sureEmpty && b.sureEmpty,
		// A first part that could take the character might not give it back.
		alone: a.alone && b.sureEmpty || a.sureEmpty && !a.takes && b.alone,
	}
}

func (a reach) or(b reach) reach {
	return reach{
		a.mayBeEmpty || b.mayBeEmpty, a.takes || b.takes, a.ends || b.ends, a.starts || b.starts, a.crosses || b.crosses,
		a.sureEmpty || b.sureEmpty, a.alone || b.alone,
	}
}

func (a reach) repeated(n *syntax.RegexNode, isLoop bool) reach {
	if !isLoop {
		return a
	}
	a.crosses = a.crosses || n.N > 1 && a.ends && a.starts
	a.alone = a.alone && n.M <= 1 && n.N > 0
	a.mayBeEmpty, a.sureEmpty = a.mayBeEmpty || n.M == 0, a.sureEmpty || n.M == 0
	return a
}
