package scratch

import (
	"os"

	"golang.org/x/sys/unix"
)

// createAnonymous prefers O_TMPFILE: such a file never has a name, so a kill at any moment leaves nothing.
func createAnonymous(dir, purpose string) (*os.File, error) {
	path := uniquePath(dir, purpose)
	fd, err := unix.Open(dir, unix.O_TMPFILE|unix.O_RDWR|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return createUnlinked(path)
	}
	return os.NewFile(uintptr(fd), path), nil
}

func inMemory(dir string) bool {
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil {
		return false
	}
	kind := uint32(fs.Type)
	return kind == unix.TMPFS_MAGIC || kind == unix.RAMFS_MAGIC
}

func freeSpace(dir string) (uint64, error) {
	var fs unix.Statfs_t
	err := unix.Statfs(dir, &fs)
	return fs.Bavail * uint64(fs.Frsize), err
}

func dropCache(file *os.File) error {
	return unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
}
