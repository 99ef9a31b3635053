package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var committed = time.Date(2026, 3, 4, 5, 6, 8, 0, time.UTC)

// checkout enters a new repository with a small program in the real one's place.
func checkout(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"go.mod": "module m\n", "README.md": "read me", "CHANGELOG.md": "changes", "docs/a page.md": "page",
		"cmd/quarantine/main.go": "package main\nvar version string\nfunc main() { print(version) }\n",
	} {
		must(0, os.MkdirAll(filepath.Dir(name), 0o755))
		must(0, os.WriteFile(name, []byte(text), 0o600))
	}
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	t.Setenv("GIT_COMMITTER_DATE", committed.Format(time.RFC3339))
	for _, args := range []string{
		"init -q", "add .", "-c user.name=test -c user.email=test@example.invalid commit -qm first",
	} {
		must(exec.Command("git", strings.Fields(args)...).Output())
	}
}

func TestTwoCheckoutsGiveTheSameArchive(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it reads a tar archive")
	}
	folder := "quarantine_1.2.3_" + runtime.GOOS + "_" + runtime.GOARCH
	var archives [2][]byte
	for i := range archives {
		checkout(t)
		must(0, os.WriteFile(fmt.Sprint("docs/stray", i), nil, 0o600))
		must(0, run("1.2.3", "out", runtime.GOOS+"/"+runtime.GOARCH))
		archives[i] = must(os.ReadFile("out/" + folder + ".tar.gz"))
	}
	if !bytes.Equal(archives[0], archives[1]) {
		t.Error("the archives differ")
	}
	if got, want := string(must(os.ReadFile("out/SHA256SUMS"))), fmt.Sprintf("%x  %s.tar.gz\n",
		sha256.Sum256(archives[1]), folder); got != want {
		t.Errorf("SHA256SUMS is %q, want %q", got, want)
	}
	var listing []string
	archive := tar.NewReader(must(gzip.NewReader(bytes.NewReader(archives[0]))))
	for h, err := archive.Next(); err == nil; h, err = archive.Next() {
		if listing = append(listing,
			fmt.Sprintf("%s %o", strings.TrimPrefix(h.Name, folder), h.Mode)); !h.ModTime.Equal(committed) {
			t.Errorf("%s has the time %v, not the commit's", h.Name, h.ModTime)
		}
	}
	if got := strings.Join(listing, ","); got != "/quarantine 755,/CHANGELOG.md 644,/README.md 644,"+
		"/docs/a page.md 644" {
		t.Errorf("the archive holds %s", got)
	}
}

func TestZipKeepsContentAndTime(t *testing.T) {
	data := must(writeZip("q", []file{{"quarantine.exe", 0o755, []byte("program")}}, committed))
	archive := must(zip.NewReader(bytes.NewReader(data), int64(len(data))))
	if text := must(fs.ReadFile(archive, "q/quarantine.exe")); string(text) != "program" ||
		!archive.File[0].Modified.Equal(committed) {
		t.Errorf("got %q from %v", text, archive.File[0].Modified)
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	checkout(t)
	for want, err := range map[string]error{
		"no target": run("1", "out", "plan9/arm"), "a version holds": run("1 -X a=b", "out", ""),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
