package device

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

// digits reads one hexadecimal digit for each replica.
func digits(text string) (labels []int) {
	for _, c := range text {
		labels = append(labels, strings.IndexRune("0123456789ABCDEF", c))
	}
	return labels
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func assigned(text string) Grouping { return must(GroupingOf(len(text), digits(text))) }

// refused returns an error unless err has all the phrases.
func refused(err error, phrases ...string) error {
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			return fmt.Errorf("got the error %q, want one with %q", fmt.Sprint(err), phrase)
		}
	}
	return nil
}

func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	if err := refused(err, phrases...); err != nil {
		t.Error(err)
	}
}

// checkGrouping takes a stride of 0 for a grouping that is not const.
func checkGrouping(t *testing.T, g Grouping, assignment string, stride, size int) {
	t.Helper()
	n := len(assignment)
	gotStride, err := g.Stride()
	if !slices.Equal(g.Assignment(), digits(assignment)) || g.Replicas() != n || g.Size() != size || g.Groups() != n/size ||
		gotStride != stride || g.IsConst() != (stride > 0) || (err == nil) != (stride > 0) {
		t.Errorf("got %v with %v, want %s with stride %d and size %d", g, g.Assignment(), assignment, stride, size)
	}
}

func TestGroupingFromStrideAndSize(t *testing.T) {
	for _, c := range []struct {
		stride, size, wantStride, wantSize int
		assignment                         string
	}{
		{1, 8, 1, 8, "00000000"},
		{1, 2, 1, 2, "00112233"},
		{2, 4, 2, 4, "01010101"},
		{1, 4, 1, 4, "00001111"},
		{2, 2, 2, 2, "01012323"},
		{0, 0, 1, 8, "00000000"},
		{2, 0, 2, 4, "01010101"},
		{0, 2, 1, 2, "00112233"},
		{4, 1, 1, 1, "01234567"},
		{8, 0, 1, 1, "01234567"},
	} {
		checkGrouping(t, must(NewGrouping(8, c.stride, c.size)), c.assignment, c.wantStride, c.wantSize)
		checkGrouping(t, assigned(c.assignment), c.assignment, c.wantStride, c.wantSize)
	}
	checkGrouping(t, assigned("00110011"), "00110011", 0, 4)
}

func TestGroupingRefusals(t *testing.T) {
	for assignment, phrase := range map[string]string{"0": "length", "0001": "equal size", "1122": "order", "0022": "order", "1100": "order", "00-1": "order"} {
		_, err := GroupingOf(4, digits(assignment))
		wantError(t, err, phrase)
	}
	for c, phrase := range map[[3]int]string{
		{8, -1, 2}: "positive", {8, 1, -2}: "positive", {8, 3, 1}: "divide", {8, 3, 0}: "divide", {8, 2, 3}: "divide", {8, 4, 4}: "divide",
		{8, 16, 0}: "divide", {8, 1 << 30, 1 << 30}: "divide", {0, 1, 1}: "replicas", {1 << 30, 1, 1}: "replicas",
	} {
		_, err := NewGrouping(c[0], c[1], c[2])
		wantError(t, err, phrase)
	}
}

func TestGroupingEqualityAndString(t *testing.T) {
	g := must(NewGrouping(8, 2, 4))
	if !g.Equal(g) || !g.Equal(assigned("01010101")) || g.Equal(must(NewGrouping(8, 2, 2))) {
		t.Error("equality must follow the assignment")
	}
	for want, g := range map[string]Grouping{
		"ReplicaGrouping(num_replicas=8, stride=2, group_size=4, num_groups=2)": g,
		"ReplicaGrouping(assignment=[0, 1, 1, 0])":                              assigned("0110"),
	} {
		if g.String() != want {
			t.Errorf("got %v, want %s", g, want)
		}
	}
}

func TestGroupingNeverChanges(t *testing.T) {
	labels := digits("0110")
	g := must(GroupingOf(4, labels))
	labels[0], g.Assignment()[1] = 7, 7
	checkGrouping(t, g, "0110", 0, 2)
}

func TestTranspose(t *testing.T) {
	for _, c := range []struct {
		stride, size         int
		assignment, want     string
		wantStride, wantSize int
	}{
		{1, 1, "0123456789ABCDEF", "0000000000000000", 1, 16},
		{1, 4, "0000111122223333", "0123012301230123", 4, 4},
		{2, 8, "0101010101010101", "0011223344556677", 1, 2},
		{8, 2, "0123456701234567", "0000000011111111", 1, 8},
		{2, 3, "010101232323", "001122001122", 0, 4},
		{2, 2, "01012323", "00110011", 0, 4},
		{0, 4, "00110011", "01012323", 2, 2},
		{0, 2, "0110", "0011", 1, 2},
		{1, 2, "0011", "0101", 2, 2},
	} {
		checkGrouping(t, assigned(c.assignment), c.assignment, c.stride, c.size)
		checkGrouping(t, assigned(c.assignment).Transpose(), c.want, c.wantStride, c.wantSize)
		if c.stride > 0 {
			checkGrouping(t, must(NewGrouping(len(c.assignment), c.stride, c.size)).Transpose(), c.want, c.wantStride, c.wantSize)
		}
	}
}

var constTable = []struct{ assignment, constant, toDevice, toHost string }{
	{"00110011", "00112233", "0101", "01"},
	{"0011000111000111", "0123456789ABCDEF", "0011000111000111", "02"},
	{"01100110", "01234567", "01100110", "01"},
	{"01231230", "01234567", "01231230", "0123"},
	{"01001101", "01234567", "01001101", "01"},
	{"01012323", "01012323", "", ""},
}

func TestConstGroupingAndMaps(t *testing.T) {
	for _, c := range constTable {
		constant, toDevice, toHost := assigned(c.assignment).Const()
		if !constant.Equal(assigned(c.constant)) || !slices.Equal(toDevice, digits(c.toDevice)) || !slices.Equal(toHost, digits(c.toHost)) {
			t.Errorf("%s: got %v, %v, %v, want %v", c.assignment, constant.Assignment(), toDevice, toHost, c)
		}
	}
}

// anyGrouping draws a shuffle of blocks of replicas, so that const groups are often larger than one.
func anyGrouping(t *rapid.T) Grouping {
	groups, blocks := rapid.IntRange(1, 3).Draw(t, "groups"), rapid.IntRange(1, 3).Draw(t, "blocks")
	stride, run := rapid.IntRange(1, 2).Draw(t, "stride"), rapid.IntRange(1, 2).Draw(t, "run")
	var owners, assignment, seen []int
	for i := range groups * blocks * stride {
		owners = append(owners, i%groups)
	}
	owners = rapid.Permutation(owners).Draw(t, "owners")
	for r := range len(owners) * run {
		owner := owners[r%stride+stride*(r/(stride*run))]
		if !slices.Contains(seen, owner) {
			seen = append(seen, owner)
		}
		assignment = append(assignment, slices.Index(seen, owner))
	}
	return must(GroupingOf(len(assignment), assignment))
}

func TestGroupingProperties(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		g := anyGrouping(t)
		transpose := must(GroupingOf(g.Replicas(), g.Transpose().Assignment()))
		constant, toDevice, toHost := g.Const()
		if !constant.Equal(must(NewGrouping(g.Replicas(), must(constant.Stride()), constant.Size()))) {
			t.Fatalf("%v is not what its stride and size give", constant)
		}
		crossings := map[[2]int]bool{}
		for r, group := range g.Assignment() {
			crossings[[2]int{group, transpose.Assignment()[r]}] = true
			if !g.IsConst() && (toDevice[constant.Assignment()[r]] != group || toDevice[toHost[group]] != group) {
				t.Fatalf("%v: the maps %v and %v lose replica %d", g, toDevice, toHost, r)
			}
		}
		if len(crossings) != g.Replicas() || transpose.Size() != g.Groups() {
			t.Fatalf("each group of %v must meet each of %v once", g, transpose)
		}
	})
}
