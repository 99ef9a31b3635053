package cache

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"quarantine.example/quarantine/cache/internal/crypt"
	"quarantine.example/quarantine/cache/internal/engine"
	"quarantine.example/quarantine/clearance"
)

var secretText = clearance.NewText([]byte("zqx payload"))

// quoting returns a request and a result that each quote their call.
func quoting() (request, result clearance.Record) {
	request, result = sample(1), sample(2)
	request.Request.Holds = []clearance.Hold{
		{Rule: clearance.RuleURL, Subject: "https://zqx.example"}, {Rule: clearance.RulePrivate, Subject: "mail"},
	}
	request.Request.Waived = []clearance.Hold{{Rule: clearance.RuleHandle, Subject: "zqx_parameter"}}
	result.Result.Blocks[0].Steps[0].Args = `{"query":"zqx"}`
	return request, result
}

func storeSecrets(t testing.TB, s *Store, ttl time.Duration) {
	request, result := quoting()
	must(t, s.Update("", func(tx *Tx) error {
		tx.PutPayload(secretText)
		names.PutFor(tx, "brief", "zqx brief", ttl)
		names.Put(tx, "lasting", "zqx lasting")
		tx.Append(request)
		tx.Append(result)
		return nil
	}))
}

// readable lists what can be read of storeSecrets.
func readable(t testing.TB, s *Store) string {
	t.Helper()
	payload, err := s.Payload(secretText.Digest())
	if !errors.Is(err, ErrExpired) {
		must(t, err)
	}
	brief, _, err := names.Load(s, "brief")
	must(t, err)
	all, err := names.All(s)
	must(t, err)
	request, result, err := s.Call(sample(1).Call)
	must(t, err)
	return fmt.Sprintf("%s|%s|%s|%v|%v|%s", payload.Bytes(), brief, all,
		request.Request.Holds, request.Request.Waived, result.Result.Blocks[0].Steps[0].Args)
}

const (
	allSecrets = `zqx payload|zqx brief|[zqx brief zqx lasting]|[{url https://zqx.example } {private mail }]|` +
		`[{handle zqx_parameter }]|{"query":"zqx"}`
	lastingSecrets = `||[zqx lasting]|[{url  } {private mail }]|[{handle  }]|`
)

func wantReadable(t testing.TB, s *Store, want string) {
	t.Helper()
	if got := readable(t, s); got != want {
		t.Fatalf("got  %s\nwant %s", got, want)
	}
}

func TestTheLogQuotesNoCall(t *testing.T) {
	s := open(t, t.TempDir())
	storeSecrets(t, s, time.Hour)
	wantReadable(t, s, allSecrets)
	must(t, s.Entries(1, false, func(e Entry) error {
		if bytes.Contains(e.Body, []byte("zqx")) {
			t.Errorf("record %d is %s", e.Seq, e.Body)
		}
		return nil
	}))

	_, result := quoting()
	withoutQuotes(result)
	if result.Result.Blocks[0].Steps[0].Args == "" {
		t.Error("the caller's record was changed")
	}
}

// at runs f on the store in dir, some time after the start of a made-up clock.
func at(t *testing.T, after time.Duration, dir string, f func(t *testing.T, s *Store)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(after)
		f(t, open(t, dir))
	})
}

func TestAnEarlierCopyCannotBeReadWithTodaysKeys(t *testing.T) {
	const keep = 8 * time.Hour
	for name, expire := range map[string]func(t *testing.T, dir string){
		"at a start": func(t *testing.T, dir string) {
			at(t, 9*time.Hour, dir, func(_ *testing.T, s *Store) { s.Retain(keep, 1<<30) })
		},
		"by a sweep": func(t *testing.T, dir string) {
			synctest.Test(t, func(*testing.T) {
				time.Sleep(9 * time.Hour)
				Sweep(dir, func() time.Duration { return keep })
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir, backup := t.TempDir(), t.TempDir()
			at(t, 0, dir, func(t *testing.T, s *Store) {
				s.Retain(keep, 1<<30)
				storeSecrets(t, s, keep)
			})
			must(t, os.CopyFS(backup, os.DirFS(dir)))
			at(t, time.Hour, backup, func(t *testing.T, s *Store) { wantReadable(t, s, allSecrets) })
			expire(t, dir)
			must(t, os.Rename(filepath.Join(dir, keysFile), filepath.Join(backup, keysFile)))
			// With the clock put back, only the keys stand in the way.
			at(t, time.Hour, backup, func(t *testing.T, s *Store) {
				wantReadable(t, s, lastingSecrets)
				wantVerified(t, s, 2)
			})
		})
	}
}

func TestExpiryWaitsForNoMaintenanceAndMaintenanceDestroysTheKeys(t *testing.T) {
	at(t, 0, t.TempDir(), func(t *testing.T, s *Store) {
		s.Retain(8*time.Second, 1<<30)
		storeSecrets(t, s, 8*time.Second)
		wantReadable(t, s, allSecrets)
		time.Sleep(8 * time.Second) // which the engine alone would not yet count as over
		wantReadable(t, s, lastingSecrets)
		time.Sleep(time.Second)
		must(t, s.Maintain())
		keys, _, err := (&crypt.File{Path: s.path(keysFile)}).Load()
		if err != nil || len(keys) != 1 {
			t.Errorf("%d keys are left: %v", len(keys), err)
		}
	})
}

func TestAValueOrAPayloadInAnothersPlaceIsDamage(t *testing.T) {
	s := open(t, t.TempDir())
	storeSecrets(t, s, time.Hour)
	overwrite(t, s, []byte(names.key("other")), stored(t, s, []byte(names.key("lasting"))))
	_, _, err := names.Load(s, "other")
	wantError(t, err, "is damaged")

	other := clearance.Sum([]byte("other"))
	must(t, s.engine.Update("", func(w engine.Writer) error {
		sealed, err := w.Blob(secretText.Digest())
		return errors.Join(err, w.PutBlob(other, sealed))
	}))
	if _, err := s.Payload(other); !errors.Is(err, ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func keysOf(t testing.TB, dir string) []byte {
	keys, err := os.ReadFile(filepath.Join(dir, keysFile))
	if !errors.Is(err, os.ErrNotExist) {
		must(t, err)
	}
	return keys
}

func TestOpenRefusesAnyKeysButTheStoresOwn(t *testing.T) {
	s := open(t, t.TempDir())
	older := keysOf(t, s.dir)
	storeSecrets(t, s, time.Hour)
	must(t, s.Close())
	for want, keys := range map[string][]byte{
		"keys is missing":             nil,
		"keys is damaged":             older[:100],
		"keys is older than the data": older,
		"keys is another store's":     keysOf(t, open(t, t.TempDir()).dir),
	} {
		dir := snapshot(t, s)
		must(t, os.Remove(filepath.Join(dir, keysFile)))
		if keys != nil {
			must(t, os.WriteFile(filepath.Join(dir, keysFile), keys, 0o600))
		}
		_, _ = OpenNotes(dir)
		_, err := Open(dir, zerolog.Nop())
		wantError(t, err, want)
		if !bytes.Equal(keysOf(t, dir), keys) {
			t.Errorf("%s, and it was changed", want)
		}
		must(t, os.WriteFile(filepath.Join(dir, keysFile), keysOf(t, s.dir), 0o600))
		wantReadable(t, open(t, dir), allSecrets)
	}
}

func TestKeysThatGoMissingStopWritesUntilTheyAreBack(t *testing.T) {
	s := open(t, t.TempDir())
	keys := keysOf(t, s.dir)
	must(t, os.Remove(s.path(keysFile)))
	wantError(t, s.Maintain(), "keys was removed or replaced")
	_, err := s.Verify(nil)
	wantError(t, err, "keys was removed or replaced")
	wantError(t, s.Update("", func(tx *Tx) error {
		names.Put(tx, "a", "b")
		return nil
	}), "keys was removed or replaced")
	must(t, os.WriteFile(s.path(keysFile), keys, 0o600))
	must(t, s.Maintain())
	storeSecrets(t, s, time.Hour)
}

// BenchmarkEncryption stores a payload, and hands the engine the same bytes in the clear, in turn.
func BenchmarkEncryption(b *testing.B) {
	for _, size := range []int{1 << 10, 100 << 10, 1 << 20} {
		b.Run(fmt.Sprintf("%dKB", size>>10), func(b *testing.B) {
			s, text := open(b, b.TempDir()), clearance.NewText(bytes.Repeat([]byte("x"), size))
			s.Retain(time.Hour, 256<<20)
			ways := []func(tx *Tx) error{
				func(tx *Tx) error { return tx.writer.PutBlob(text.Digest(), text.Bytes()) },
				func(tx *Tx) error {
					tx.PutPayload(text)
					return nil
				},
			}
			var took [2][]time.Duration
			for b.Loop() {
				for i, way := range ways {
					started := time.Now()
					must(b, s.Update("", way))
					took[i] = append(took[i], time.Since(started))
				}
			}
			plain, encrypted := median(took[0]), median(took[1])
			b.ReportMetric(float64(encrypted)/float64(plain), "x-plain")
			b.ReportMetric(float64(encrypted-plain)/float64(time.Millisecond), "added-ms")
		})
	}
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2]
}
