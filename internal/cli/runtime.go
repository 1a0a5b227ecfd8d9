package cli

import "github.com/gradus-ml/gradus/tensor"

// mostThreads keeps a slip of the finger from exhausting the system's threads.
const mostThreads = 4096

// Runtime returns a new runtime with the threads that -threads asks for and the kernels that
// GRADUS_KERNEL does. Its warnings go to Stderr.
func (e *Env) Runtime() (*tensor.Runtime, error) {
	return tensor.NewRuntime(tensor.RuntimeOptions{Threads: e.Threads, Warn: e.Warn})
}
