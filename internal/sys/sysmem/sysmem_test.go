package sysmem

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/fstest"
)

func TestCgroupLimits(t *testing.T) {
	const (
		v1 = "40 36 0:36 /docker/abc /sys/fs/cgroup/memory rw shared:9 - cgroup cgroup rw,memory\n" +
			"41 36 0:37 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n"
		v2 = "46 36 0:42 / /sys/fs/cgroup rw,relatime - cgroup2 cgroup2 rw\n"
	)
	machine := Memory{Total: 1024000, Available: 819200}
	for name, c := range map[string]struct {
		mounts, groups string
		files          map[string]string
		want           Memory
	}{
		"no groups": {want: machine},
		"v2 without a limit": {v2, "0::/a\n",
			map[string]string{"a/memory.max": "max\n", "a/memory.current": "5000\n"}, machine},
		"v2 in a container, where caches count as free": {v2, "0::/\n",
			map[string]string{"memory.max": "10000\n", "memory.current": "9000\n", "memory.stat": "anon 1\nactive_file 2000\ninactive_file 3000\n"},
			Memory{10000, 6000, true, ""}},
		"v2 with a fuller parent": {v2, "0::/a/b\n",
			map[string]string{"a/b/memory.high": "8000", "a/b/memory.current": "1000", "a/memory.max": "20000", "a/memory.current": "18000"},
			Memory{8000, 2000, true, ""}},
		"v2 over its limit": {v2, "0::/\n",
			map[string]string{"memory.high": "100", "memory.current": "200"}, Memory{100, 0, true, ""}},
		"v1 with the host's path": {v1, "3:cpu:/x\n4:memory:/docker/abc/job\n0::/\n",
			map[string]string{"memory/job/memory.limit_in_bytes": "7000", "memory/job/memory.usage_in_bytes": "3000", "memory/job/memory.stat": "total_inactive_file 500"},
			Memory{7000, 4500, true, ""}},
		"v1 limited by an unseen parent": {v1, "4:memory:/docker/abc\n",
			map[string]string{"memory/memory.limit_in_bytes": "9223372036854771712", "memory/memory.stat": "hierarchical_memory_limit 5000"},
			Memory{5000, 5000, true, ""}},
		"v1 without a limit": {v1, "4:memory:/elsewhere\n",
			map[string]string{"memory/memory.limit_in_bytes": "9223372036854771712", "cpu/memory.limit_in_bytes": "1"}, machine},
	} {
		root := fstest.MapFS{
			"proc/self/mountinfo": {Data: []byte(c.mounts)},
			"proc/self/cgroup":    {Data: []byte(c.groups)},
		}
		for file, text := range c.files {
			root["sys/fs/cgroup/"+file] = &fstest.MapFile{Data: []byte(text)}
		}
		got := machine
		got.applyCgroups(root)
		if got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestUlimits(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct {
		space, data, maps string
		available         int64
		ulimit            string
	}{
		{"unlimited", "unlimited", "", 5000 * mib, ""},
		{"99999999999", "unlimited", "", 5000 * mib, ""},
		{fmt.Sprint(2064 * mib), "unlimited", "", 900 * mib, "ulimit -v"},
		{fmt.Sprint(2208 * mib), "unlimited", "/lib/libc.so.6", 900 * mib, "ulimit -v"}, // two threads to come
		{fmt.Sprint(9000 * mib), fmt.Sprint(600 * mib), "", 450 * mib, "ulimit -d"},
		{fmt.Sprint(1000 * mib), "unlimited", "", 0, "ulimit -v"},
	} {
		m := Memory{Total: 8000 * mib, Available: 5000 * mib}
		m.applyUlimits(fstest.MapFS{
			"proc/self/status": {Data: []byte("VmSize:\t 1024000 kB\nVmData:\t 102400 kB\nThreads:\t6\n")},
			"proc/self/maps":   {Data: []byte(c.maps)},
			"proc/self/limits": {Data: fmt.Appendf(nil, "Max data size   %s  unlimited  bytes\nMax stack size  8388608  unlimited  bytes\n"+
				"Max address space   %s  unlimited  bytes\n", c.data, c.space)},
		}, 2, false)
		if m.Available != c.available || m.Ulimit != c.ulimit {
			t.Errorf("%+v: got %+v", c, m)
		}
	}
}

func TestCPUQuotas(t *testing.T) {
	got := readCPUQuotas(fstest.MapFS{
		"proc/self/mountinfo":    {Data: []byte("41 36 0:37 / /v1 rw - cgroup cgroup rw,cpu,cpuacct\n46 36 0:42 / /v2 rw - cgroup2 cgroup2 rw\n")},
		"proc/self/cgroup":       {Data: []byte("3:cpu,cpuacct:/x\n0::/a/b\n")},
		"v1/x/cpu.cfs_quota_us":  {Data: []byte("150000\n")},
		"v1/x/cpu.cfs_period_us": {Data: []byte("100000\n")},
		"v1/cpu.cfs_quota_us":    {Data: []byte("-1\n")},
		"v1/cpu.cfs_period_us":   {Data: []byte("100000\n")},
		"v2/a/b/cpu.max":         {Data: []byte("max 100000\n")},
		"v2/a/cpu.max":           {Data: []byte("400000 100000\n")},
	})
	if want := []CPUQuota{{"/v1/x", 1.5}, {"/v2/a", 4}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestThisMachine(t *testing.T) {
	m, err := Read()
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err)
	}
	t.Logf("%+v", m)
	if err != nil || m.Total < 16<<20 || m.Available < 0 || m.Available > m.Total {
		t.Errorf("got %+v, %v", m, err)
	}
}
