package cache

import (
	"bytes"
	"encoding/base64"
	"os"
	"path/filepath"
	"time"

	"quarantine.example/quarantine/cache/internal/crypt"
	"quarantine.example/quarantine/cache/internal/disk"
)

// sealedMark starts a sealed line: text under the lasting key, for a place that holds lines.
const sealedMark = "sealed:"

func isSealedLine(line []byte) bool { return bytes.HasPrefix(line, []byte(sealedMark)) }

func sealLine(ring *crypt.Ring, name, plain []byte) ([]byte, error) {
	sealed, err := ring.Seal(nil, name, plain, crypt.Life{Written: time.Now()})
	return base64.RawStdEncoding.AppendEncode([]byte(sealedMark), sealed), err
}

// openLine returns a line that is not sealed as it is.
func openLine(ring *crypt.Ring, name, line []byte) ([]byte, error) {
	if !isSealedLine(line) {
		return line, nil
	}
	sealed, err := base64.RawStdEncoding.Strict().AppendDecode(nil, line[len(sealedMark):])
	if err != nil {
		return nil, crypt.ErrDamaged
	}
	return ring.OpenInPlace(name, sealed)
}

// Notes encrypts the lines that a hook keeps beside a store. It works whether or not a process has the store open.
type Notes struct{ ring *crypt.Ring }

const noteName = "note"

// OpenNotes reads the lasting key of the store in dir.
func OpenNotes(dir string) (Notes, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return Notes{}, disk.Explain(err)
	}
	format, err := readFormat(dir)
	if err == nil {
		err = createKeys(dir, format)
	}
	if err != nil {
		return Notes{}, err
	}
	ring, err := openRing(&crypt.File{Path: filepath.Join(dir, keysFile), LastingOnly: true})
	return Notes{ring}, err
}

// Seal returns text encrypted, with no line break in it.
func (n Notes) Seal(text string) (string, error) {
	line, err := sealLine(n.ring, []byte(noteName), []byte(text))
	return string(line), err
}

// Open undoes Seal. A line from before the store was encrypted is returned as it is.
func (n Notes) Open(line string) (string, error) {
	text, err := openLine(n.ring, []byte(noteName), []byte(line))
	return string(text), err
}
