package scratch

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

// createAnonymous has Windows delete the file with its last handle, which a kill closes too.
func createAnonymous(dir, purpose string) (*os.File, error) {
	path := uniquePath(dir, purpose)
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return nil, err
	}
	handle, err := windows.CreateFile(name, windows.GENERIC_READ|windows.GENERIC_WRITE, windows.FILE_SHARE_DELETE,
		nil, windows.CREATE_NEW, windows.FILE_FLAG_DELETE_ON_CLOSE, 0)
	if err != nil {
		return nil, err
	}
	// Where this fails, a write far past the end is slower but still right.
	var returned uint32
	_ = windows.DeviceIoControl(handle, windows.FSCTL_SET_SPARSE, nil, 0, nil, 0, &returned, nil)
	return os.NewFile(uintptr(handle), path), nil
}

func isFull(err error) bool {
	return errors.Is(err, windows.ERROR_DISK_FULL) || errors.Is(err, windows.ERROR_HANDLE_DISK_FULL) ||
		errors.Is(err, windows.ERROR_DISK_QUOTA_EXCEEDED)
}

func inMemory(dir string) bool {
	root, err := windows.UTF16PtrFromString(filepath.VolumeName(dir) + `\`)
	return err == nil && windows.GetDriveType(root) == windows.DRIVE_RAMDISK
}

func freeSpace(dir string) (uint64, error) {
	name, err := windows.UTF16PtrFromString(dir + `\`)
	if err != nil {
		return 0, err
	}
	var free uint64
	err = windows.GetDiskFreeSpaceEx(name, &free, nil, nil)
	return free, err
}

func dropCache(*os.File) error { return nil }
