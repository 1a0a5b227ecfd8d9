package sysmem

import (
	"io/fs"
	"iter"
	"path"
	"slices"
	"strconv"
	"strings"
)

// applyCgroups applies the limits of Linux's control groups, which gopsutil doesn't see. root stands for /.
func (m *Memory) applyCgroups(root fs.FS) {
	for _, c := range []controller{
		{"cgroup", "memory", []string{"memory.limit_in_bytes"}, "memory.usage_in_bytes", "total_"},
		// Above memory.high a process is not killed, but slowed to a crawl.
		{"cgroup2", "", []string{"memory.max", "memory.high"}, "memory.current", ""},
	} {
		for _, dir := range c.groups(root) {
			c.apply(m, root, dir)
		}
	}
}

// controller is one version of a control group's controller, with the names of its memory files.
type controller struct {
	fileSystem string
	name       string // in /proc/self/cgroup and the mount's options
	limits     []string
	usage      string
	statPrefix string
}

func (c controller) apply(m *Memory, root fs.FS, dir string) {
	stat := readTable(root, path.Join(dir, "memory.stat"))
	usage, _ := readNumber(root, path.Join(dir, c.usage))
	used := max(usage-stat[c.statPrefix+"inactive_file"]-stat[c.statPrefix+"active_file"], 0)
	for _, name := range c.limits {
		if limit, ok := readNumber(root, path.Join(dir, name)); ok {
			m.limit(limit, used)
		}
	}
	if limit, ok := stat["hierarchical_memory_limit"]; ok { // covers ancestors that we cannot see
		m.limit(limit, used)
	}
}

// groups returns the folders of this process's group and its ancestors, each of which may limit it.
func (c controller) groups(root fs.FS) []string {
	group := "/"
	for line := range readLines(root, "proc/self/cgroup") {
		if f := strings.SplitN(line, ":", 3); len(f) == 3 && slices.Contains(strings.Split(f[1], ","), c.name) {
			group = strings.TrimSpace(f[2])
		}
	}
	var dirs []string
	unescape := strings.NewReplacer(`\040`, " ", `\134`, `\`).Replace
	for line := range readLines(root, "proc/self/mountinfo") {
		before, after, _ := strings.Cut(line, " - ")
		mount, source := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(source) < 3 || source[0] != c.fileSystem ||
			c.name != "" && !slices.Contains(strings.Split(source[2], ","), c.name) {
			continue
		}
		// A container often has just its own group mounted, while the path is the host's.
		mounted, at := strings.TrimSuffix(unescape(mount[3]), "/"), unescape(mount[4])
		below, inside := strings.CutPrefix(group+"/", mounted+"/")
		if !inside {
			below = ""
		}
		for below = path.Clean("/" + below); ; below = path.Dir(below) {
			dirs = append(dirs, strings.TrimPrefix(path.Join(at, below), "/"))
			if below == "/" {
				break
			}
		}
	}
	return dirs
}

// readLines treats a file that cannot be read as empty.
func readLines(root fs.FS, name string) iter.Seq[string] {
	text, _ := fs.ReadFile(root, name)
	return strings.Lines(string(text))
}

// readTable reads lines of a name and a number.
func readTable(root fs.FS, name string) map[string]int64 {
	table := map[string]int64{}
	for line := range readLines(root, name) {
		if f := strings.Fields(line); len(f) >= 2 {
			if n, err := strconv.ParseInt(f[1], 10, 64); err == nil && n >= 0 {
				table[f[0]] = n
			}
		}
	}
	return table
}

// readNumber fails for "max", which is how version 2 says that there is no limit.
func readNumber(root fs.FS, name string) (int64, bool) {
	text, _ := fs.ReadFile(root, name)
	n, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	if err != nil || n < 0 {
		return 0, false
	}
	return n, true
}
