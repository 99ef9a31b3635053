package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/google/renameio/v2/maybe"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/guests"
)

// policyFile follows the policy file. A broken edit leaves the last good policy
// in force, even across a restart, so that a typo never loosens anything.
type policyFile struct {
	options Options
	loaded  func(*clearance.Policy)

	mu      sync.Mutex
	read    bool
	stamp   fs.FileInfo // nil if there was no file
	policy  *clearance.Policy
	problem error
}

const lastGoodPolicy = "last-good-policy"

// saveTime is how long an editor is given to finish saving.
const saveTime = 200 * time.Millisecond

func sameFile(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && a.Mode() == b.Mode()
}

// current returns the policy in force, if any is, and what is wrong with the file, if anything is.
func (f *policyFile) current() (*clearance.Policy, error) {
	stamp, _ := os.Stat(f.options.Policy)
	f.mu.Lock()
	defer f.mu.Unlock()
	// An editor moves a file away before it writes the new one, or empties it before it fills it.
	if stamp == nil && f.stamp != nil {
		time.Sleep(saveTime)
		stamp, _ = os.Stat(f.options.Policy)
	}
	saving := f.policy != nil && stamp != nil && stamp.Size() == 0 && time.Since(stamp.ModTime()).Abs() < saveTime
	if f.read && (saving || sameFile(stamp, f.stamp)) {
		return f.policy, f.problem
	}
	f.read, f.stamp = true, stamp
	lastGood := filepath.Join(f.options.Home, lastGoodPolicy)
	policy, data, err := readPolicy(f.options.Policy)
	kept, keptErr := os.ReadFile(lastGood)
	f.problem = err
	if err != nil {
		if f.policy == nil && keptErr == nil && len(kept) > 0 {
			f.policy, _ = clearance.ParsePolicy(kept)
		}
		f.options.Log.Error().Err(err).Bool("last_good_in_force", f.policy != nil).Msg("the policy cannot be used")
	} else {
		f.policy = policy
		if !slices.Equal(kept, data) {
			_ = maybe.WriteFile(lastGood, data, 0o600) // without it, a broken policy stops everything instead
		}
	}
	if f.policy != nil {
		f.loaded(f.policy)
	}
	return f.policy, f.problem
}

// Sweep deletes the expired payloads of a state folder that no Host has open.
func Sweep(home, policyPath string) {
	cache.Sweep(home, func() time.Duration {
		policy, data, err := readPolicy(policyPath)
		// This command may have another environment than the service had, and so look for the file elsewhere.
		if kept, _ := os.ReadFile(filepath.Join(home, lastGoodPolicy)); data == nil && len(kept) > 0 {
			policy, err = clearance.ParsePolicy(kept)
		}
		if err != nil {
			return 0
		}
		return time.Duration(policy.KeepPayloads)
	})
}

// ReadPolicy reads and checks a policy file. No file means the default policy.
func ReadPolicy(path string) (*clearance.Policy, error) {
	policy, _, err := readPolicy(path)
	return policy, err
}

func readPolicy(path string) (*clearance.Policy, []byte, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("cannot read the policy: %w", err)
	}
	policy, err := clearance.ParsePolicy(data)
	if err == nil {
		err = checkGuestNames(policy)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	return policy, data, nil
}

func checkGuestNames(p *clearance.Policy) error {
	builtin := guests.Names()
	for name := range p.Guests {
		if slices.Contains(builtin, name) {
			return fmt.Errorf("guests.%s: that is a built-in guest; choose another name", name)
		}
	}
	for server, s := range p.Servers {
		for tool, t := range s.Tools {
			for _, contract := range append([]clearance.Contract{t.Contract}, t.Cases...) {
				for _, stage := range contract.Pipeline {
					if _, custom := p.Guests[stage.Guest]; !custom && !slices.Contains(builtin, stage.Guest) {
						return fmt.Errorf("servers.%s: tool %q: there is no guest %q; use one of %v, or add it under [guests]", server, tool, stage.Guest, builtin)
					}
				}
			}
		}
	}
	return nil
}

// Policy returns the policy in force. It fails only if no good one was ever read.
func (h *Host) Policy() (*clearance.Policy, error) {
	policy, problem := h.policies.current()
	if policy == nil {
		return nil, problem
	}
	return policy, nil
}

// Warning says what is wrong with the policy file while the last good one is in force, or "".
func (h *Host) Warning() string {
	h.policies.mu.Lock()
	defer h.policies.mu.Unlock()
	if h.policies.problem == nil || h.policies.policy == nil {
		return ""
	}
	return h.policies.problem.Error() + " (the last good policy stays in force)"
}
