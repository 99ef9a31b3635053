package badgerdb

import (
	"os"
	"path/filepath"
	"testing"

	"quarantine.example/quarantine/cache/internal/engine"
)

func archiveAll(t testing.TB, db *DB) {
	t.Helper()
	_, err := db.Archive(always)
	must(t, err)
}

func TestArchivingSurvivesAKillAtAnyPoint(t *testing.T) {
	db := open(t, t.TempDir())
	fill(t, db, 1100)
	must(t, db.Close())
	whole := snapshot(t, db)
	db = open(t, db.dir)
	archiveAll(t, db)
	// Badger drops table by table, so any part of the records can be left.
	for _, gone := range [][2]uint64{{0, 0}, {1, 100}, {300, 800}} {
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS(whole)))
		must(t, os.CopyFS(filepath.Join(dir, "archive"), os.DirFS(db.path("archive"))))
		killed := open(t, dir)
		update(t, killed, func(w engine.Writer) {
			for seq := gone[0]; seq < gone[1]; seq++ {
				w.Delete(recordKeyOf(seq))
			}
		})
		wantRecords(t, killed, 1100)
		archiveAll(t, killed)
		wantRecords(t, killed, 1100)
		left, err := killed.get(recordKeyOf(900))
		must(t, err)
		if left != nil {
			t.Error("Badger still holds an archived record")
		}
	}
}
