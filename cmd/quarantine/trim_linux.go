package main

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"golang.org/x/sys/unix"
)

// releaseStartupMemory gives back what only starting needed: the garbage of every
// package's initialization, and the pages of the binary that it touched. The
// few pages that are used again come back from the page cache.
func releaseStartupMemory() {
	self, _ := os.Executable()
	maps, _ := os.ReadFile("/proc/self/smaps")
	var clean [][2]uintptr
	var start, end uintptr
	for line := range strings.Lines(string(maps)) {
		switch f := strings.Fields(line); {
		case len(f) > 5 && (f[1] == "r-xp" || f[1] == "r--p") && strings.HasSuffix(line, " "+self+"\n"):
			_, _ = fmt.Sscanf(f[0], "%x-%x", &start, &end)
		case len(f) > 1 && f[0] == "Anonymous:":
			if f[1] == "0" && start < end { // a page that was ever written would be lost
				clean = append(clean, [2]uintptr{start, end})
			}
			start, end = 0, 0
		}
	}
	debug.FreeOSMemory()
	for _, r := range clean {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, r[0], r[1]-r[0], unix.MADV_DONTNEED)
	}
}
