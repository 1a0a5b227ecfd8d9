//go:build !nompi && !android && linux && (amd64 || arm64)

package driver

import (
	"os"
	"os/exec"
	"path/filepath"
)

// folders returns where toolkits, conda and wheels put NVIDIA's libraries, with the active environment first.
func folders() []string {
	prefixes := []string{os.Getenv("VIRTUAL_ENV"), os.Getenv("CONDA_PREFIX"), os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH")}
	for _, name := range []string{"python3", "python"} {
		if path, err := exec.LookPath(name); err == nil {
			prefixes = append(prefixes, filepath.Dir(filepath.Dir(path)))
		}
	}
	if home, err := os.UserHomeDir(); err == nil {
		for _, prefix := range []string{".local", ".pyenv/versions/*", "miniconda3", "miniforge3", "anaconda3"} {
			prefixes = append(prefixes, filepath.Join(home, prefix))
		}
	}
	prefixes = append(prefixes, "/usr/local/cuda", "/usr/local/cuda-*", "/opt/cuda", "/opt/conda", "/usr/local", "/usr")
	var found []string
	for _, prefix := range prefixes {
		if !filepath.IsAbs(prefix) {
			continue
		}
		for _, pattern := range []string{"lib64", "lib", "targets/*/lib", "lib*/python3*/*-packages/nvidia/*/lib", "lib*/python3*/*-packages/torch/lib"} {
			matches, _ := filepath.Glob(filepath.Join(prefix, pattern))
			found = append(found, matches...)
		}
	}
	return found
}

// candidates returns the bare names, and then the files of those names in the folders.
func candidates(names, folders []string) []string {
	paths := append([]string(nil), names...)
	for _, folder := range folders {
		for _, name := range names {
			path := filepath.Join(folder, name)
			if _, err := os.Stat(path); err == nil {
				paths = append(paths, path)
			}
		}
	}
	return paths
}
