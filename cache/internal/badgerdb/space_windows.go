package badgerdb

import (
	"os"

	"golang.org/x/sys/windows"
)

func diskBytes(info os.FileInfo) int64 { return info.Size() }

func freeBytes(dir string) (free uint64, err error) {
	name, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &free, nil, nil)
	}
	return free, err
}
