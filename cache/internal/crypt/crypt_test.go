package crypt

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

const day = 24 * time.Hour

var name, text = []byte("name"), []byte("some harmless text")

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A testRing has a clock of its own.
type testRing struct {
	*Ring
	t     *testing.T
	path  string
	clock time.Time
}

func newRing(t *testing.T) *testRing {
	r := &testRing{t: t, path: filepath.Join(t.TempDir(), "keys"), clock: time.Now()}
	must(t, CreateFile(r.path))
	r.reopen()
	return r
}

func (r *testRing) reopen() {
	ring, err := NewRing(&File{Path: r.path})
	must(r.t, err)
	r.Ring, ring.now = ring, func() time.Time { return r.clock }
}

func (r *testRing) wait(d time.Duration) { r.clock = r.clock.Add(d) }

func (r *testRing) seal(life time.Duration, retained bool) []byte {
	sealed, err := r.Seal(nil, name, text, Life{Written: r.clock, For: life, Retained: retained})
	must(r.t, err)
	return sealed
}

func (r *testRing) wantOpen(sealed []byte, want error) {
	r.t.Helper()
	plain, err := r.Open(name, sealed)
	if !errors.Is(err, want) || err == nil && !bytes.Equal(plain, text) || r.StillOpens(sealed) != (err == nil) {
		r.t.Fatalf("got %q, %v; want %v", plain, err, want)
	}
}

func (r *testRing) file() []byte {
	content, err := os.ReadFile(r.path)
	must(r.t, err)
	return content
}

func (r *testRing) secretOf(sealed []byte) []byte {
	return r.keys.Load().withID(headerOf(sealed).key).Secret[:]
}

func TestNoChangedByteAndNoOtherNameOpens(t *testing.T) {
	r := newRing(t)
	for _, life := range []time.Duration{0, day} {
		sealed := r.seal(life, false)
		r.wantOpen(sealed, nil)
		if len(sealed) != len(text)+Overhead || bytes.Contains(sealed, text[:8]) {
			t.Fatalf("sealed as %q", sealed)
		}
		for i := range sealed {
			changed := bytes.Clone(sealed)
			changed[i] ^= 1
			_, err := r.Open(name, changed)
			_, cutErr := r.Open(name, sealed[:i])
			// Another key's id can be that of one that has been destroyed.
			if err == nil || (i >= 8 || life == 0) && !errors.Is(err, ErrDamaged) || !errors.Is(cutErr, ErrDamaged) {
				t.Errorf("byte %d: changed gives %v, and cut gives %v", i, err, cutErr)
			}
		}
		if _, err := r.Open([]byte("other"), sealed); !errors.Is(err, ErrDamaged) {
			t.Errorf("under another name: %v", err)
		}
		if _, err := newRing(t).Open(name, sealed); !errors.Is(err, ErrDamaged) {
			t.Errorf("with other keys: %v", err)
		}
	}
}

func TestARestoredCopyRepeatsNoNonce(t *testing.T) {
	r, seen := newRing(t), map[string]bool{}
	for range 100 {
		r.reopen()
		seen[string(r.seal(0, false)[headerSize:][:nonceSize])] = true
	}
	if len(seen) != 100 {
		t.Errorf("%d nonces for 100 items", len(seen))
	}
}

func TestAnItemExpiresOnTimeAndItsKeySoonAfter(t *testing.T) {
	for _, retained := range []bool{false, true} {
		r := newRing(t)
		r.Retain(8 * day)
		lasting, sealed := r.seal(0, false), r.seal(8*day, retained)
		secret := r.secretOf(sealed)
		r.wait(8*day - time.Second)
		must(t, r.Expire())
		r.reopen()
		r.wantOpen(sealed, nil)
		r.wait(time.Second)
		r.wantOpen(sealed, ErrExpired) // with no maintenance
		if !bytes.Contains(r.file(), secret) {
			t.Fatal("the key was never in the file")
		}

		r.wait(day)
		must(t, r.Expire())
		if bytes.Contains(r.file(), secret) {
			t.Error("the key is still in the file")
		}
		r.wait(-9 * day)
		r.reopen()
		r.wantOpen(sealed, ErrExpired) // whatever the clock says
		r.wantOpen(lasting, nil)
	}
}

func TestShorterRetentionReachesWhatIsAlreadySealed(t *testing.T) {
	for _, life := range []time.Duration{0, 80 * day} {
		r := newRing(t)
		r.Retain(life)
		retained, fixed := r.seal(life, true), r.seal(80*day, false)
		secret := r.secretOf(retained)
		r.Retain(time.Hour)
		must(t, r.Expire())
		r.wantOpen(retained, nil)
		r.wait(time.Hour)
		r.wantOpen(retained, ErrExpired)
		r.reopen() // which forgets the retention
		must(t, r.Expire())
		if bytes.Contains(r.file(), secret) {
			t.Error("the key is still in the file")
		}
		r.wantOpen(fixed, nil)
	}
}

func TestMonthsOfUseTakeFewKeysAndLoseNothingEarly(t *testing.T) {
	r, random := newRing(t), rand.New(rand.NewPCG(1, 2))
	const keep = 7 * day
	r.Retain(keep)
	lives := []time.Duration{time.Minute, time.Hour, day, keep, 15 * day, 31 * day}
	ends := map[string]time.Time{}
	for range 500 {
		r.wait(time.Duration(random.Int64N(int64(8 * time.Hour))))
		life := lives[random.IntN(len(lives))]
		ends[string(r.seal(life, life == keep))] = r.clock.Add(life)
		must(t, r.Expire())
		for sealed, end := range ends {
			h := headerOf([]byte(sealed))
			slack := max(keep, time.Duration(h.life)*time.Microsecond) / 8
			if r.clock.Before(end) {
				r.wantOpen([]byte(sealed), nil)
			} else if r.clock.After(end.Add(slack)) {
				if r.keys.Load().withID(h.key) != nil {
					t.Fatalf("a key outlasts an item by %v", r.clock.Sub(end))
				}
				delete(ends, sealed)
			}
		}
		if n := len(r.keys.Load().all); n > slots/8 {
			t.Fatalf("%d keys", n)
		}
	}
}

func TestDamageToTheKeyFileIsNoticed(t *testing.T) {
	r := newRing(t)
	r.seal(day, true)
	good := r.file()
	bad := [][]byte{nil, good[:slotSize], make([]byte, len(good)), append(bytes.Clone(good), 0)}
	for i := range 3 * slotSize {
		bad = append(bad, bytes.Clone(good))
		bad[len(bad)-1][i] ^= 1
	}
	for i, content := range bad {
		must(t, os.WriteFile(r.path, content, 0o600))
		must(t, CreateFile(r.path))
		if _, err := NewRing(&File{Path: r.path}); !errors.Is(err, ErrBadKeys) {
			t.Errorf("case %d: got %v", i, err)
		}
	}
}

func TestAKeyFileThatWasReplacedIsLeftAlone(t *testing.T) {
	r, others := newRing(t), newRing(t).file()
	own := r.file()
	must(t, os.WriteFile(r.path, others, 0o600))
	_, newKeyErr := r.Seal(nil, name, text, Life{Written: r.clock, For: day})
	checkErr := r.Check()
	_, oldKeyErr := r.Seal(nil, name, text, Life{Written: r.clock})
	if newKeyErr == nil || checkErr == nil || oldKeyErr == nil || !bytes.Equal(r.file(), others) {
		t.Fatalf("got %v, %v, %v", newKeyErr, checkErr, oldKeyErr)
	}
	must(t, os.WriteFile(r.path, own, 0o600))
	must(t, r.Check())
	r.wantOpen(r.seal(day, false), nil)
}

func TestThoseWhoRaceToCreateKeysGetTheSame(t *testing.T) {
	path := filepath.Join(t.TempDir(), "keys")
	var racers sync.WaitGroup
	var got [8][]byte
	for i := range got {
		racers.Go(func() {
			if err := CreateFile(path); err != nil {
				t.Error(err)
			}
			got[i], _ = os.ReadFile(path)
		})
	}
	racers.Wait()
	for _, content := range got {
		if !bytes.Equal(content, got[0]) {
			t.Fatal("one replaced another's keys")
		}
	}
}

// A migration meets items in the order of their digests, whatever is left of their lives.
func TestItemsInAnyOrderTakeFewKeys(t *testing.T) {
	r, random := newRing(t), rand.New(rand.NewPCG(1, 2))
	upTo := func(d time.Duration) time.Duration { return time.Second + time.Duration(random.Int64N(int64(d))) }
	for range 20_000 {
		r.wait(time.Millisecond)
		r.seal(upTo(15*day), false)
		r.seal(upTo(7*day), true)
		payload := Life{Written: r.clock.Add(-upTo(6 * day)), For: 7*day + upTo(time.Second), Retained: true}
		_, err := r.Seal(nil, name, text, payload)
		must(t, err)
	}
	if n := len(r.keys.Load().all); n > slots/2 {
		t.Errorf("%d keys", n)
	}
}

// unsyncedVault takes each key and then fails, as a disk does that cannot sync.
type unsyncedVault struct{ Vault }

func (v unsyncedVault) Put(key Key) error { return errors.Join(v.Vault.Put(key), os.ErrInvalid) }

func TestAKeyThatCouldNotBeStoredSealsNothingAndTakesNoRoom(t *testing.T) {
	r := newRing(t)
	r.vault = unsyncedVault{r.vault}
	for range 3 {
		r.wait(time.Second)
		if _, err := r.Seal(nil, name, text, Life{Written: r.clock, For: day}); !errors.Is(err, os.ErrInvalid) {
			t.Fatalf("got %v", err)
		}
	}
	r.reopen()
	if n := len(r.keys.Load().all); n != 1 {
		t.Errorf("%d keys", n)
	}
}
