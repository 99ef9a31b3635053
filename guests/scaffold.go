package guests

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/mod/module"
)

//go:embed scaffold/*.txt sdk/sdk.go sdk/reactor_wasip1.go
var scaffold embed.FS

// BuildCommand is the command that builds a scaffolded guest, in its folder.
// On Windows it is written for PowerShell.
func BuildCommand(name string) string {
	env := "GOOS=wasip1 GOARCH=wasm"
	if runtime.GOOS == "windows" {
		env = "$env:GOOS='wasip1'; $env:GOARCH='wasm';"
	}
	return env + " go build -buildmode=c-shared -o " + name + ".wasm ."
}

// Scaffold writes a new guest into dir, which must be absent or empty: a Go
// module with a test and its own copy of the SDK, so it builds with no network.
func Scaffold(dir, name string) error {
	if !validName(name) {
		return fmt.Errorf("%q cannot name a guest: use letters, digits, - and _, starting with a letter", name)
	}
	entries, err := os.ReadDir(dir)
	if len(entries) > 0 {
		return fmt.Errorf("%s is not empty: choose another name or move it away", dir)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	fill := strings.NewReplacer("NAME", name, "BUILD", BuildCommand(name))
	return fs.WalkDir(scaffold, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := scaffold.ReadFile(path)
		if err != nil {
			return err
		}
		if template, ok := strings.CutPrefix(path, "scaffold/"); ok {
			path = strings.TrimSuffix(template, ".txt")
			data = []byte(fill.Replace(string(data)))
		}
		path = filepath.Join(dir, path)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
		return os.WriteFile(path, data, 0o666)
	})
}

// validName reports whether name is safe in a command line, a file name and an import path.
func validName(name string) bool {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	return strings.IndexAny(name, letters) == 0 &&
		strings.Trim(name, letters+"0123456789-_") == "" &&
		module.CheckImportPath(name) == nil
}
