package sysmem

import (
	"runtime"
	"unsafe"

	"github.com/shirou/gopsutil/v4/mem"
	"golang.org/x/sys/windows"
)

func read() (Memory, error) {
	machine, err := mem.NewExWindows().VirtualMemory()
	if err != nil {
		return Memory{}, err
	}
	// PageFileAvail is how much the process may still commit.
	m := Memory{Total: int64(machine.PhysTotal), Available: int64(min(machine.PhysAvail, machine.PageFileAvail))}

	// Containers are job objects. The call fails outside a job.
	job := new(windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION)
	var pinned runtime.Pinner // the call takes the address as a number, so it must not move
	pinned.Pin(job)
	defer pinned.Unpin()
	if windows.QueryInformationJobObject(0, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(job)), uint32(unsafe.Sizeof(*job)), nil) == nil {
		if job.BasicLimitInformation.LimitFlags&windows.JOB_OBJECT_LIMIT_JOB_MEMORY != 0 {
			m.limit(int64(job.JobMemoryLimit), 0)
		}
		if job.BasicLimitInformation.LimitFlags&windows.JOB_OBJECT_LIMIT_PROCESS_MEMORY != 0 {
			m.limit(int64(job.ProcessMemoryLimit), 0)
		}
	}
	return m, nil
}
