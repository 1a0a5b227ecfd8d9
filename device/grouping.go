package device

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// maxReplicas is far above any real job, and keeps a mistyped count from taking all memory.
const maxReplicas = 1 << 20

// Grouping divides replicas into groups of equal size, numbered in the order of their lowest members.
// It never changes. The zero value is invalid: it has no replicas, and whatever takes a grouping refuses it.
type Grouping struct {
	assignment []int
	members    [][]int
	stride     int // 0 unless const
}

var errZeroGrouping = errors.New("the zero Grouping is invalid; make one with NewGrouping or GroupingOf")

// NewGrouping returns groups of size replicas that lie stride apart: replica r is in group
// r%stride + stride*(r/(stride*size)). A stride of 0 means 1, and a size of 0 means replicas/stride.
// Their product must divide replicas.
func NewGrouping(replicas, stride, size int) (Grouping, error) {
	if err := checkCount(replicas); err != nil {
		return Grouping{}, err
	}
	if stride < 0 || size < 0 {
		return Grouping{}, fmt.Errorf("a grouping's stride and size must be positive, or 0 for the default, not %d and %d", stride, size)
	}
	stride = max(stride, 1)
	if size == 0 {
		size = max(replicas/stride, 1)
	}
	if replicas%stride != 0 || replicas/stride%size != 0 {
		return Grouping{}, fmt.Errorf("stride %d times group size %d must divide the %d replicas", stride, size, replicas)
	}
	return strided(replicas, stride, size), nil
}

func checkCount(replicas int) error {
	if replicas < 1 || replicas > maxReplicas {
		return fmt.Errorf("there must be 1 to %d replicas, not %d", maxReplicas, replicas)
	}
	return nil
}

func strided(replicas, stride, size int) Grouping {
	assignment := make([]int, replicas)
	for r := range assignment {
		assignment[r] = r%stride + stride*(r/(stride*size))
	}
	return grouped(assignment)
}

// GroupingOf returns the grouping that puts replica r in group assignment[r]. The groups must be of equal size, and
// their numbers must first appear in the order 0, 1, 2 and so on.
func GroupingOf(replicas int, assignment []int) (Grouping, error) {
	if err := checkCount(replicas); err != nil {
		return Grouping{}, err
	}
	if len(assignment) != replicas {
		return Grouping{}, fmt.Errorf("an assignment for %d replicas must have that length, not %d", replicas, len(assignment))
	}
	next := 0
	for r, group := range assignment {
		if group < 0 || group > next {
			return Grouping{}, fmt.Errorf("the assignment puts replica %d in group %d, but groups must first appear in the order 0, 1, 2", r, group)
		}
		next = max(next, group+1)
	}
	g := grouped(slices.Clone(assignment))
	for group, members := range g.members {
		if len(members) != g.Size() {
			return Grouping{}, fmt.Errorf("groups must be of equal size, but group 0 has %d members and group %d has %d", g.Size(), group, len(members))
		}
	}
	return g, nil
}

// grouped takes over an assignment whose labels appear in order.
func grouped(assignment []int) Grouping {
	g := Grouping{assignment: assignment, stride: 1}
	for r, group := range assignment {
		if group == len(g.members) {
			g.members = append(g.members, nil)
		}
		g.members[group] = append(g.members[group], r)
	}
	if gaps := g.gaps(); len(gaps) > 0 {
		g.stride = slices.Min(gaps)
		if g.stride != slices.Max(gaps) {
			g.stride = 0
		}
	}
	return g
}

func (g Grouping) gaps() (gaps []int) {
	for _, members := range g.members {
		for i := 1; i < len(members); i++ {
			gaps = append(gaps, members[i]-members[i-1])
		}
	}
	return gaps
}

// Replicas returns the number of replicas in all groups together.
func (g Grouping) Replicas() int { return len(g.assignment) }

// Groups returns the number of groups.
func (g Grouping) Groups() int { return len(g.members) }

// Size returns the number of replicas in each group.
func (g Grouping) Size() int { return g.Replicas() / max(g.Groups(), 1) }

// Assignment returns each replica's group.
func (g Grouping) Assignment() []int { return slices.Clone(g.assignment) }

// IsConst reports whether successive members lie the same distance apart, throughout every group.
func (g Grouping) IsConst() bool { return g.stride > 0 }

// Stride returns that distance, which is 1 for groups of one. It is an error unless g is const.
func (g Grouping) Stride() (int, error) {
	if !g.IsConst() {
		return 0, fmt.Errorf("%v has no stride, as it is not const", g)
	}
	return g.stride, nil
}

// Equal reports whether both have the same assignment.
func (g Grouping) Equal(other Grouping) bool { return slices.Equal(g.assignment, other.assignment) }

// String shows the stride and the sizes of a const grouping, and the assignment of any other.
func (g Grouping) String() string {
	if g.IsConst() {
		return fmt.Sprintf("ReplicaGrouping(num_replicas=%d, stride=%d, group_size=%d, num_groups=%d)", g.Replicas(), g.stride, g.Size(), g.Groups())
	}
	labels := make([]string, g.Replicas())
	for r, group := range g.assignment {
		labels[r] = strconv.Itoa(group)
	}
	return "ReplicaGrouping(assignment=[" + strings.Join(labels, ", ") + "])"
}

// Transpose groups the replicas by their position within their group. If g's groups each hold a value in shards,
// the transpose's groups hold the copies of one shard. Transposing twice need not restore g.
func (g Grouping) Transpose() Grouping {
	if g.Replicas() == 0 {
		return g
	}
	assignment := make([]int, g.Replicas())
	for _, members := range g.members {
		for position, r := range members {
			assignment[r] = position
		}
	}
	return grouped(assignment)
}

// Const returns a const grouping whose groups each lie within one of g's. It has g's smallest gap as its stride,
// and groups as large as that allows. Variables are sharded within its groups.
//
// toDevice gives, for each of its groups, the group of g that contains it. toHost gives, for each group of g, the
// const group of its lowest replica. A const grouping returns itself and no maps.
func (g Grouping) Const() (constant Grouping, toDevice, toHost []int) {
	if g.IsConst() || g.Replicas() == 0 {
		return g, nil, nil
	}
	stride, size := slices.Min(g.gaps()), 0
	for _, members := range g.members {
		start := 0
		for i := 1; i <= len(members); i++ {
			if i == len(members) || members[i]-members[i-1] > stride {
				size, start = gcd(size, i-start), i
			}
		}
	}
	constant = strided(g.Replicas(), stride, size)
	for _, members := range constant.members {
		toDevice = append(toDevice, g.assignment[members[0]])
	}
	for _, members := range g.members {
		toHost = append(toHost, constant.assignment[members[0]])
	}
	return constant, toDevice, toHost
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// groupOf returns the members of a replica's group, and its position among them.
func (g Grouping) groupOf(replica int) (members []int, position int) {
	members = g.members[g.assignment[replica]]
	position, _ = slices.BinarySearch(members, replica)
	return members, position
}

func (g Grouping) checkFor(r *Replica) error {
	if g.Replicas() == 0 {
		return errZeroGrouping
	}
	if g.Replicas() != r.Count() {
		return fmt.Errorf("the grouping is for %d replicas, but the job has %d", g.Replicas(), r.Count())
	}
	return nil
}
