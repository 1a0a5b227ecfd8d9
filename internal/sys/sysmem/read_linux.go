package sysmem

import (
	"os"

	"github.com/shirou/gopsutil/v4/mem"
)

func read() (Memory, error) {
	machine, err := mem.VirtualMemory()
	if err != nil {
		return Memory{}, err
	}
	m := Memory{Total: int64(machine.Total), Available: int64(machine.Available)}
	m.applyCgroups(os.DirFS("/"))
	return m, nil
}
