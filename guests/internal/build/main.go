// Build compiles each guests/NAME/wasm into guests/wasm/NAME.wasm.zst.
//
//	go run ./guests/internal/build [-check] [NAME...]
//
// The same source and Go release give the same bytes in any folder.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
)

func main() {
	check := flag.Bool("check", false, "write nothing, and fail if a module is stale")
	flag.Parse()
	if err := run(*check, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(check bool, names []string) error {
	gomod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return fmt.Errorf("finding the repository: %w", err)
	}
	root := filepath.Join(filepath.Dir(strings.TrimSpace(string(gomod))), "guests")
	if len(names) == 0 {
		names, err = discover(root)
		if err != nil {
			return err
		}
	}
	var failures []error
	for _, name := range names {
		if err := update(root, name, check); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errors.Join(failures...)
}

// discover names every guest with source or a module, so that a module whose
// source is gone is an error too.
func discover(root string) ([]string, error) {
	entries, err := os.ReadDir(root)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		if _, err := os.Stat(filepath.Join(root, entry.Name(), "wasm")); err == nil {
			names = append(names, entry.Name())
		}
	}
	entries, err = os.ReadDir(filepath.Join(root, "wasm"))
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".wasm.zst"); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func update(root, name string, check bool) error {
	wasm, err := compile(filepath.Join(root, name, "wasm"))
	if err != nil {
		return err
	}
	// Modules are compared unpacked: a new version of the compressor must not make them look stale.
	path := filepath.Join(root, "wasm", name+".wasm.zst")
	if old, err := unpack(path); err == nil && bytes.Equal(old, wasm) {
		return nil
	}
	if check {
		return fmt.Errorf("the committed module is not what %s builds from the source: run `make guests`",
			runtime.Version())
	}
	encoder, err := zstd.NewWriter(nil,
		zstd.WithEncoderLevel(zstd.SpeedBestCompression), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	blob := encoder.EncodeAll(wasm, nil)
	fmt.Printf("%s: %d bytes, %d compressed\n", name, len(wasm), len(blob))
	return os.WriteFile(path, blob, 0o666)
}

func compile(source string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "guest")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	out := filepath.Join(dir, "guest.wasm")
	cmd := exec.Command("go", "build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false",
		"-ldflags=-s -w -buildid=", "-o", out, ".")
	cmd.Dir = source
	// GOFLAGS is not empty because Go would then read the user's saved value.
	cmd.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm", "CGO_ENABLED=0",
		"GOFLAGS=-mod=readonly", "GOWASM=", "GOEXPERIMENT=", "GOFIPS140=off", "GOWORK=off")
	if log, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("go build: %w\n%s", err, log)
	}
	return os.ReadFile(out)
}

func unpack(path string) ([]byte, error) {
	blob, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	decoder, err := zstd.NewReader(nil)
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	return decoder.DecodeAll(blob, nil)
}
