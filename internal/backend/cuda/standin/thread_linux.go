package standin

import "syscall"

func thread() any { return syscall.Gettid() }
