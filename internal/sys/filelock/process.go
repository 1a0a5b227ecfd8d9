package filelock

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
)

// process names a process among all that share a file system. Only Linux gives the last three fields.
type process struct {
	Host string `json:"host"`
	PID  int    `json:"pid"`

	Boot      string `json:"boot,omitempty"`      // tells apart machines of one name
	Namespace string `json:"namespace,omitempty"` // a container numbers its own processes
	Started   string `json:"started,omitempty"`   // PIDs are reused
}

func thisProcess() process {
	host, _ := os.Hostname()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	_, started := procStat(os.Getpid())
	return process{host, os.Getpid(), strings.TrimSpace(string(boot)), namespace, started}
}

// sameKernel reports whether both run on one machine, perhaps in containers with names of their own.
func (p process) sameKernel(other process) bool {
	return p.Boot == other.Boot && (p.Boot != "" || p.Host == other.Host)
}

// visibleTo reports whether p's PID names the same process for other.
func (p process) visibleTo(other process) bool {
	return p.PID > 0 && p.Host == other.Host && p.Boot == other.Boot && p.Namespace == other.Namespace
}

func (p process) alive() bool {
	if state, started := procStat(p.PID); started != "" && p.Started != "" {
		return started == p.Started && state != "Z"
	}
	found, err := os.FindProcess(p.PID)
	if err != nil {
		return errors.Is(err, os.ErrPermission)
	}
	defer func() { _ = found.Release() }()
	return runtime.GOOS == "windows" || !errors.Is(found.Signal(syscall.Signal(0)), os.ErrProcessDone)
}

// procStat returns fields 3 and 22 of /proc/PID/stat, or nothing.
func procStat(pid int) (state, started string) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat)[strings.LastIndex(string(stat), ")")+1:]) // the name may hold spaces
	if len(fields) < 20 {
		return "", ""
	}
	return fields[0], fields[19]
}
