package badgerdb

import (
	"errors"
	"os"
	"strings"
	"testing"

	"quarantine.example/quarantine/cache/internal/engine"
)

func TestNoCopyIsBegunWithoutRoomForIt(t *testing.T) {
	db := open(t, t.TempDir())
	putBlob(t, db, make([]byte, 8<<20))
	freeSpace = func(string) (uint64, error) { return freeFloor + 4<<20, nil }
	defer func() { freeSpace = freeBytes }()
	err := db.CopyTo(db.path("copy"), nil)
	if !errors.Is(err, engine.ErrFull) || !strings.Contains(err.Error(), "which has 68 MiB") {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(db.path("copy")); err == nil {
		t.Error("a copy was begun")
	}
}
