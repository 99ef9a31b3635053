// Command dist builds the release archives. Run it in a checkout: the same
// commit, version and Go toolchain give the same bytes.
package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

var targets = []string{"darwin/amd64", "darwin/arm64", "linux/amd64", "linux/arm64", "windows/amd64"}

func main() {
	version := flag.String("version", "", "the release's `version` (default: from git describe)")
	out := flag.String("out", "dist", "the `folder` to write to")
	target := flag.String("target", "", "build only this `os/arch`")
	flag.Parse()
	if err := run(*version, *out, *target); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func run(version, out, only string) error {
	chosen := targets
	if only != "" {
		if !slices.Contains(targets, only) {
			return fmt.Errorf("there is no target %q; use one of %s", only, strings.Join(targets, ", "))
		}
		chosen = []string{only}
	}
	r, err := describe(version)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums []byte
	for _, target := range chosen {
		name, data, err := r.pack(target)
		if err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
		if err := os.WriteFile(filepath.Join(out, name), data, 0o644); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(data), name)
		fmt.Println(filepath.Join(out, name))
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums, 0o644)
}

// A release is what all the archives share.
type release struct {
	root, version string
	// time is the commit's. A binary takes over from a running service whose own file is older.
	time   time.Time
	manual []file
}

func describe(version string) (r release, err error) {
	git := func(args ...string) string {
		cmd := exec.Command("git", args...)
		cmd.Dir = r.root
		cmd.Stderr = os.Stderr
		out, failed := cmd.Output()
		if failed != nil && err == nil {
			err = fmt.Errorf("git %s: %w; run this in a git checkout", args[0], failed)
		}
		return strings.TrimSpace(string(out))
	}
	r.root = git("rev-parse", "--show-toplevel")
	seconds, _ := strconv.ParseInt(git("-c", "log.showSignature=false", "log", "-1", "--format=%ct"), 10, 64)
	names := git("ls-files", "-z", "--", "README.md", "CHANGELOG.md", "LICENSE*", "docs")
	r.version = version
	r.time = time.Unix(seconds, 0).UTC()
	if version == "" {
		r.version = git("describe", "--tags", "--always", "--dirty")
	}
	if err != nil {
		return r, err
	}
	if strings.Trim(strings.ToLower(r.version), "abcdefghijklmnopqrstuvwxyz0123456789.+-_") != "" {
		return r, errors.New("a version holds only letters, digits and .+-_; give one with -version")
	}
	for name := range strings.FieldsFuncSeq(names, func(c rune) bool { return c == 0 }) {
		data, err := os.ReadFile(filepath.Join(r.root, name))
		if err != nil {
			return r, err
		}
		r.manual = append(r.manual, file{name, 0o644, data})
	}
	return r, nil
}

// pack builds one target, and returns its archive.
func (r release) pack(target string) (name string, data []byte, err error) {
	system, arch, _ := strings.Cut(target, "/")
	program, extension, write := "quarantine", ".tar.gz", writeTar
	if system == "windows" {
		program, extension, write = "quarantine.exe", ".zip", writeZip
	}
	binary, err := r.build(system, arch)
	if err != nil {
		return "", nil, err
	}
	folder := fmt.Sprintf("quarantine_%s_%s_%s", r.version, system, arch)
	data, err = write(folder, append([]file{{program, 0o755, binary}}, r.manual...), r.time)
	return folder + extension, data, err
}

func (r release) build(system, arch string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "quarantine-dist-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "quarantine")
	// Version control's stamp would change with any stray file in the checkout.
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false",
		"-ldflags", "-s -w -X main.version="+r.version, "-o", path, "./cmd/quarantine")
	cmd.Dir = r.root
	cmd.Stderr = os.Stderr
	cmd.Env = append(os.Environ(),
		"CGO_ENABLED=0", "GOOS="+system, "GOARCH="+arch, "GOAMD64=v1", "GOARM64=v8.0",
		"GOFLAGS=-mod=readonly", "GOWORK=off")
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("go build: %w", err)
	}
	return os.ReadFile(path)
}
