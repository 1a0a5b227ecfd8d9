package mpilink

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// process is what Linux's /proc says of a process. Elsewhere, or if there is none, it is zero.
type process struct {
	parent, group int
	terminal      bool
	title         string // the first word of its command line, which a daemon may have rewritten
	program       string // a path
}

func readProcess(pid int) process {
	var p process
	dir := fmt.Sprintf("/proc/%d/", pid)
	stat, _ := os.ReadFile(dir + "stat")
	fields := strings.Fields(string(stat)[strings.LastIndex(string(stat), ")")+1:]) // the name may hold spaces
	if len(fields) < 5 {
		return p
	}
	p.parent, _ = strconv.Atoi(fields[1])
	p.group, _ = strconv.Atoi(fields[2])
	p.terminal = fields[4] != "0"
	command, _ := os.ReadFile(dir + "cmdline")
	p.title, _, _ = strings.Cut(string(command), "\x00")
	p.program, _ = os.Readlink(dir + "exe")
	return p
}

// system is where Detect looks. Tests describe clusters with it.
type system struct {
	getenv  func(string) string
	pid     int
	process func(pid int) process
}

func (s system) number(variable string) int {
	n, _ := strconv.Atoi(s.getenv(variable))
	return max(n, 0)
}
