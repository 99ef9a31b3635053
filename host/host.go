// Package host is quarantine's one pipeline. Every interface calls a [Host]: the
// MCP relay, the HTTP API, the command line, and any Go program that embeds it.
//
// Content comes in through [Host.Admit], or as MCP messages through
// [Host.Receive]. It is transformed in guests, judged for one context, recorded,
// and only then returned. Actions go out through [Host.Gate], or as MCP requests
// through [Host.Send].
package host

import (
	"cmp"
	"crypto/rand"
	"encoding/base32"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host/statedir"
)

// Options says where a Host keeps its state.
type Options struct {
	Home   string // the state folder; empty means the user's own
	Policy string // the policy file; empty means config.toml in Home, or the user's own if Home is empty
	Log    zerolog.Logger
}

func (o Options) resolved() (_ Options, err error) {
	if o.Policy == "" && o.Home != "" {
		o.Policy = statedir.PolicyIn(o.Home)
	} else if o.Policy == "" {
		if o.Policy, err = statedir.PolicyPath(); err != nil {
			return o, err
		}
	}
	if o.Home == "" {
		if o.Home, err = statedir.Home(); err != nil {
			return o, err
		}
	}
	return o, statedir.Create(o.Home)
}

// Host owns one state folder. It is safe for concurrent use.
type Host struct {
	options  Options
	log      zerolog.Logger
	store    *cache.Store
	policies *policyFile
	guests   *guestSet
	shown    histories
	meters   *meters
	frameKey []byte
	askKey   []byte
	standIns standIns
	started  time.Time

	revoking sync.Mutex
	trouble  atomic.Pointer[string] // why the store's upkeep last failed
	closing  sync.Once
	stop     chan struct{}
	work     sync.WaitGroup
}

// vitalTables are those in which a missing or outdated entry could let something through.
var vitalTables = []string{
	contexts.Name, losses.Name, bindings.Name, successions.Name, unreported.Name, lineages.Name,
	approvals.Name, grants.Name, pinSets.Name, revocations.Name, demotions.Name, budgets.Name,
}

// Open opens the state folder, which no other process may have open.
func Open(o Options) (*Host, error) {
	o, err := o.resolved()
	if err != nil {
		return nil, err
	}
	store, err := cache.Open(o.Home, o.Log, vitalTables...)
	if err != nil {
		return nil, err
	}
	h := &Host{
		options: o, log: o.Log, store: store, stop: make(chan struct{}), started: time.Now(),
		frameKey: store.Secret("frames"), askKey: store.Secret("approvals"), standIns: newStandIns(store),
	}
	h.meters = newMeters(store)
	h.policies = &policyFile{options: o, loaded: func(p *clearance.Policy) { store.Retain(time.Duration(p.KeepPayloads), int64(p.Quota)) }}
	if h.guests, err = newGuestSet(o, store.KeepModule); err == nil {
		err = h.noteLoss()
	}
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	_, _ = h.Policy() // which deletes the payloads that have expired; each call reports a failure
	h.work.Go(h.warm)
	h.work.Go(h.tend)
	return h, nil
}

// Close signs the log and releases the state folder. No call may be in progress.
func (h *Host) Close() (err error) {
	h.closing.Do(func() {
		close(h.stop)
		h.work.Wait()
		err = errors.Join(h.meters.flush(h.store), h.guests.close(), h.store.Close())
	})
	return err
}

// Rest does work that the next call would otherwise wait for. It is never
// needed; an interface calls it once a reply is on its way.
func (h *Host) Rest() {
	h.guests.sandbox.Rest()
	h.store.Rest()
}

// Key returns the public key that verifies this host's log and labels.
func (h *Host) Key() clearance.PublicKey { return h.store.PublicKey() }

// Home returns the state folder.
func (h *Host) Home() string { return h.options.Home }

// warm compiles the guest that nearly every call needs, while the first server starts.
func (h *Host) warm() {
	if g, err := h.guests.named(clearance.DefaultPolicy(), clearance.Normalizer); err == nil {
		_, _ = g.module() // a failure is reported to each call that meets it
	}
}

func (h *Host) tend() {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for n := 1; ; n++ {
		select {
		case <-h.stop:
			return
		case <-tick.C:
		}
		_, _ = h.Policy() // retention follows an edit even when no call comes
		if err := cmp.Or(h.meters.flush(h.store), h.store.Tend()); err == nil {
			h.trouble.Store(nil)
		} else if h.trouble.Swap(new(err.Error())) == nil {
			h.log.Error().Err(err).Msg("the store needs attention")
		}
		if n%600 == 0 {
			h.store.Compact()
		}
	}
}

// ErrInvalid marks an error that the caller's own input caused.
var ErrInvalid = errors.New("invalid request")

type invalidError struct{ error }

func (invalidError) Is(target error) bool { return target == ErrInvalid }

func invalid(format string, args ...any) error { return invalidError{fmt.Errorf(format, args...)} }

// A call's id is "c_", the time, and random digits.
const (
	callIDLength = 22
	callIDTime   = 11 // where the time ends
)

var callIDEncoding = base32.NewEncoding("0123456789abcdefghijklmnopqrstuv")

// newCallID returns an id that sorts by time, which keeps the store's index in order.
func newCallID() string {
	var b [13]byte
	binary.BigEndian.PutUint64(b[:], uint64(time.Now().UnixMilli())<<20)
	_, _ = rand.Read(b[6:]) // it cannot fail
	return ("c_" + callIDEncoding.EncodeToString(b[:]))[:callIDLength]
}
