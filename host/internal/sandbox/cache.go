package sandbox

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// A cache is a folder with one entry for each compiled module, or "" for none.
//
// wazero checks only part of what it stores, and trusts the lengths and code
// offsets in the rest. So an entry is a wazero cache of its own, with a seal
// that covers every byte.
type cache string

const (
	sealFile    = "seal"
	cacheExpiry = 30 * 24 * time.Hour
)

type cacheEntry string

// open returns the entry for wasm, emptied unless its seal holds.
func (c cache) open(wasm []byte) (cacheEntry, error) {
	digest := sha256.Sum256(wasm)
	e := cacheEntry(filepath.Join(string(c), hex.EncodeToString(digest[:])))
	want, _ := os.ReadFile(filepath.Join(string(e), sealFile))
	if got, err := e.checksum(); err == nil && got == string(want) {
		return e, nil
	}
	return e, e.drop()
}

func (e cacheEntry) drop() error { return os.RemoveAll(string(e)) }

// seal vouches for the entry as it is, and marks it as used. If that fails,
// the module is compiled again next time.
func (e cacheEntry) seal() {
	if sum, err := e.checksum(); err == nil {
		_ = os.WriteFile(filepath.Join(string(e), sealFile), []byte(sum), 0o600)
		_ = os.Chtimes(string(e), time.Time{}, time.Now())
	}
}

func (e cacheEntry) checksum() (string, error) {
	sum := crc32.NewIEEE()
	dir := os.DirFS(string(e))
	err := fs.WalkDir(dir, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || path == sealFile {
			return err
		}
		f, err := dir.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		n, err := io.Copy(sum, f)
		fmt.Fprintln(sum, path, n)
		return err
	})
	return hex.EncodeToString(sum.Sum(nil)), err
}

// prune drops the entries of modules that are no longer loaded.
func (c cache) prune() {
	entries, _ := os.ReadDir(string(c))
	for _, entry := range entries {
		digest, err := hex.DecodeString(entry.Name())
		if err != nil || len(digest) != sha256.Size {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > cacheExpiry {
			_ = cacheEntry(filepath.Join(string(c), entry.Name())).drop()
		}
	}
}
