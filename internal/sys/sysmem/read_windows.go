package sysmem

import (
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/windows"
)

// memoryStatus is MEMORYSTATUSEX.
type memoryStatus struct {
	length                           uint32
	_                                uint32
	totalPhysical, availablePhysical uint64
	_, availableCommit               uint64
	_                                [3]uint64
}

func read() (Memory, error) {
	status := memoryStatus{length: uint32(unsafe.Sizeof(memoryStatus{}))}
	query := windows.NewLazySystemDLL("kernel32.dll").NewProc("GlobalMemoryStatusEx")
	if ok, _, err := query.Call(uintptr(unsafe.Pointer(&status))); ok == 0 {
		return Memory{}, fmt.Errorf("GlobalMemoryStatusEx: %w", err)
	}
	m := Memory{Total: int64(status.totalPhysical), Available: int64(min(status.availablePhysical, status.availableCommit))}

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
