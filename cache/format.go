package cache

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"quarantine.example/quarantine/cache/internal/disk"
)

// Format is the version of the state folder's layout that this code uses.
const Format = 3

// plainFormat is the one before, which encrypted nothing.
const plainFormat = 2

const formatFile = "format"

// readFormat returns the format of the store in dir, if this code can open it. A new store has the present one.
func readFormat(dir string) (int, error) {
	path := filepath.Join(dir, formatFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Format, writeFormat(dir)
	} else if err != nil {
		return 0, disk.Explain(err)
	}
	found, err := strconv.Atoi(strings.TrimSpace(string(data)))
	if err != nil {
		return 0, fmt.Errorf("%s is damaged; restore it from a backup", path)
	}
	if found == Format || found == plainFormat {
		return found, nil
	}
	next := "upgrade quarantine"
	if found < Format {
		next = "open it once with the first release, or move it aside"
	}
	return 0, fmt.Errorf("the store in %s has format %d, and this quarantine reads format %d; %s",
		dir, found, Format, next)
}

func writeFormat(dir string) error {
	return disk.WriteFile(filepath.Join(dir, formatFile), fmt.Appendln(nil, Format))
}
