package trainjob

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"os"
	"slices"

	"github.com/gradus-ml/gradus/tensor"
)

// checksums returns a checksum of each rank's text, in their order.
func (j *job) checksums(ctx context.Context, text string) ([]int32, error) {
	own := []int32{int32(crc32.ChecksumIEEE([]byte(text)))}
	if j.ranks == 1 {
		return own, nil
	}
	group, err := j.rank.Group(j.rank.All())
	if err != nil {
		return nil, err
	}
	all, err := group.AllGather(ctx, tensor.New(own, 1))
	if err != nil {
		return nil, err
	}
	return tensor.Values[int32](all), nil
}

// neighbours returns how many ranks on this machine come before this one, and how many there are in all.
func (j *job) neighbours(ctx context.Context) (before, all int, err error) {
	host, _ := os.Hostname() // Without names, all count as neighbours.
	hosts, err := j.checksums(ctx, host)
	if err != nil {
		return 0, 0, err
	}
	for rank, other := range hosts {
		if rank == j.rank.Index() {
			before = all
		}
		if other == hosts[j.rank.Index()] {
			all++
		}
	}
	return before, all, nil
}

// compareCommits refuses ranks that took a name on the hub for different commits, as when only some can reach it.
func (j *job) compareCommits(ctx context.Context) error {
	commit := ""
	if j.source != nil {
		commit = j.source.Commit
	}
	sums, err := j.checksums(ctx, commit)
	if odd := slices.IndexFunc(sums, func(sum int32) bool { return sum != sums[0] }); odd >= 0 {
		return fmt.Errorf("rank %d has another commit of %s than rank 0: name one, as in NAME@%s", odd, j.Checkpoint, cmp.Or(commit, "COMMIT"))
	}
	return err
}

// compareData refuses ranks whose files have the same names and other contents.
func (j *job) compareData(ctx context.Context) error {
	if err := j.compareCommits(ctx); err != nil {
		return err
	}
	sums, err := j.checksums(ctx, j.settings.Fingerprint+" "+j.settings.ValFingerprint)
	if odd := slices.IndexFunc(sums, func(sum int32) bool { return sum != sums[0] }); odd >= 0 {
		return fmt.Errorf("rank %d has read other data than rank 0: give every machine the same files", odd)
	}
	return err
}
