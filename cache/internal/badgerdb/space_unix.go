//go:build unix

package badgerdb

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// diskBytes leaves out a file's holes, which are most of Badger's newest files.
func diskBytes(info os.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Blocks * 512 }

func freeBytes(dir string) (uint64, error) {
	var fs unix.Statfs_t
	err := unix.Statfs(dir, &fs)
	return fs.Bavail * uint64(fs.Bsize), err
}
