package sysmem

import (
	"errors"
	"testing"
	"testing/fstest"
)

func TestLinuxAccounts(t *testing.T) {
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
			Memory{10000, 6000, true}},
		"v2 with a fuller parent": {v2, "0::/a/b\n",
			map[string]string{"a/b/memory.high": "8000", "a/b/memory.current": "1000", "a/memory.max": "20000", "a/memory.current": "18000"},
			Memory{8000, 2000, true}},
		"v2 over its limit": {v2, "0::/\n",
			map[string]string{"memory.high": "100", "memory.current": "200"}, Memory{100, 0, true}},
		"v1 with the host's path": {v1, "3:cpu:/x\n4:memory:/docker/abc/job\n0::/\n",
			map[string]string{"memory/job/memory.limit_in_bytes": "7000", "memory/job/memory.usage_in_bytes": "3000", "memory/job/memory.stat": "total_inactive_file 500"},
			Memory{7000, 4500, true}},
		"v1 limited by an unseen parent": {v1, "4:memory:/docker/abc\n",
			map[string]string{"memory/memory.limit_in_bytes": "9223372036854771712", "memory/memory.stat": "hierarchical_memory_limit 5000"},
			Memory{5000, 5000, true}},
		"v1 without a limit": {v1, "4:memory:/elsewhere\n",
			map[string]string{"memory/memory.limit_in_bytes": "9223372036854771712", "cpu/memory.limit_in_bytes": "1"}, machine},
	} {
		root := fstest.MapFS{
			"proc/meminfo":        {Data: []byte("MemTotal:   1000 kB\nMemFree:  10 kB\nMemAvailable:  800 kB\n")},
			"proc/self/mountinfo": {Data: []byte(c.mounts)},
			"proc/self/cgroup":    {Data: []byte(c.groups)},
		}
		for file, text := range c.files {
			root["sys/fs/cgroup/"+file] = &fstest.MapFile{Data: []byte(text)}
		}
		if got, err := readProc(root); err != nil || got != c.want {
			t.Errorf("%s: got %+v (%v), want %+v", name, got, err, c.want)
		}
	}
	if _, err := readProc(fstest.MapFS{}); err == nil {
		t.Error("no error without /proc")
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
