// Package corpustest gives tests tool outputs to work on: always the samples in testdata/samples, and also the real
// outputs in ../shared/corpus where that folder exists. Those are other people's files, and not in the repository.
//
// It is under guests because both the guests and the host may import from there.
package corpustest

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

// Root returns the repository's folder.
var Root = sync.OnceValue(func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
})

func sampleOutputs() fs.FS { return os.DirFS(filepath.Join(Root(), "testdata", "samples")) }

func realOutputs() fs.FS { return os.DirFS(filepath.Join(Root(), "..", "shared", "corpus")) }

// Read returns the outputs that match pattern, such as "json/*", by path. A sample hides a real output with its path.
// It fails the test if no sample matches, since the test would then check nothing in a clean clone.
func Read(t testing.TB, pattern string) map[string][]byte {
	t.Helper()
	samples := readMatches(t, sampleOutputs(), pattern)
	if len(samples) == 0 {
		t.Fatalf("no file in testdata/samples matches %s", pattern)
	}
	files := readMatches(t, realOutputs(), pattern)
	maps.Copy(files, samples)
	return files
}

// Real returns one real output, or skips the benchmark. It takes no *testing.T, because a test must not skip.
func Real(b *testing.B, path string) []byte {
	b.Helper()
	data, err := fs.ReadFile(realOutputs(), path)
	if errors.Is(err, fs.ErrNotExist) {
		b.Skipf("the real tool output %s is not in ../shared/corpus", path)
	}
	if err != nil {
		b.Fatal(err)
	}
	return data
}

func readMatches(t testing.TB, folder fs.FS, pattern string) map[string][]byte {
	t.Helper()
	paths, err := fs.Glob(folder, pattern) // a missing folder has no matches
	if err != nil {
		t.Fatal(err)
	}
	files := make(map[string][]byte, len(paths))
	for _, path := range paths {
		data, err := fs.ReadFile(folder, path)
		if err != nil {
			t.Fatal(err)
		}
		files[path] = data
	}
	return files
}
