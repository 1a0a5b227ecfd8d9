package scratch

import (
	"os"

	"golang.org/x/sys/unix"
)

func createAnonymous(dir, purpose string) (*os.File, error) {
	return createUnlinked(uniquePath(dir, purpose))
}

func inMemory(dir string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) == nil && unix.ByteSliceToString(fs.Fstypename[:]) == "tmpfs"
}

func freeSpace(dir string) (uint64, error) {
	var fs unix.Statfs_t
	err := unix.Statfs(dir, &fs)
	return fs.Bavail * uint64(fs.Bsize), err
}

func dropCache(*os.File) error { return nil }
