package cli

import "github.com/gradus-ml/gradus/tensor"

// maxThreads keeps a typo from exhausting the system's threads.
const maxThreads = 4096

// Runtime returns a new runtime with the threads that -threads asks for and the kernels that
// GRADUS_KERNEL does. Its warnings go to Stderr.
func (e *Env) Runtime() (*tensor.Runtime, error) {
	return tensor.NewRuntime(tensor.RuntimeOptions{Threads: e.Threads, Warn: e.Warn})
}
