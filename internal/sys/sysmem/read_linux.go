package sysmem

import "os"

func read() (Memory, error) { return readProc(os.DirFS("/")) }
