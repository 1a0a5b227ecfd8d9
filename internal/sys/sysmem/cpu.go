package sysmem

import (
	"fmt"
	"io/fs"
	"os"
	"path"
)

// CPUQuota is the processor time that all processes of a Linux control group share.
type CPUQuota struct {
	Dir  string // of the group
	CPUs float64
}

// CPUQuotas returns the quotas of this process's group and of its ancestors.
func CPUQuotas() []CPUQuota { return readCPUQuotas(os.DirFS("/")) }

func readCPUQuotas(root fs.FS) []CPUQuota {
	var quotas []CPUQuota
	add := func(dir string, quota, period int64) {
		if quota > 0 && period > 0 {
			quotas = append(quotas, CPUQuota{"/" + dir, float64(quota) / float64(period)})
		}
	}
	for _, dir := range (controller{fileSystem: "cgroup", name: "cpu"}).groups(root) {
		quota, _ := readNumber(root, path.Join(dir, "cpu.cfs_quota_us"))
		period, _ := readNumber(root, path.Join(dir, "cpu.cfs_period_us"))
		add(dir, quota, period)
	}
	for _, dir := range (controller{fileSystem: "cgroup2"}).groups(root) {
		var quota, period int64
		text, _ := fs.ReadFile(root, path.Join(dir, "cpu.max"))
		_, _ = fmt.Sscan(string(text), &quota, &period) // fails for "max"
		add(dir, quota, period)
	}
	return quotas
}
