package trainjob

import "testing"

func TestEachRankFindsItsGPU(t *testing.T) {
	for _, c := range []struct{ from, visible, replicas, before, ranks, want int }{
		{0, 8, 1, 3, 4, 3}, {4, 8, 1, 3, 4, 7}, {0, 1, 1, 3, 4, 0}, {2, 4, 2, 0, 1, 2},
		{5, 8, 1, 0, 4, -1}, {0, 2, 1, 0, 3, -1}, {0, 1, 2, 0, 1, -1},
	} {
		if got, err := firstGPU(c.from, c.visible, c.replicas, c.before, c.ranks); (err != nil) != (c.want < 0) || err == nil && got != c.want {
			t.Errorf("%+v: got %d, %v", c, got, err)
		}
	}
}
