//go:build linux

package e2e

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/service"
)

func TestSurvivesASoak(t *testing.T) {
	t.Parallel()
	survivalSoak(t, 4, 2*time.Second, 64<<20)
}

// soakSample is how much of each resource is in use.
type soakSample map[string]int64

// add counts what a process uses. Mapped files are left out, since the system can take them back.
func (s soakSample) add(who string, pid int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "RssAnon:")
	var kib int64
	_, _ = fmt.Sscan(rest, &kib)
	s[who+" KiB"] += kib
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, path := range descriptors {
		if target, _ := os.Readlink(path); !strings.HasSuffix(target, ".sst") {
			// One for each table, and so growing with the store.
			s[who+" descriptors"]++
		}
	}
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, path := range lists {
		children, _ := os.ReadFile(path)
		s["child processes"] += int64(len(strings.Fields(string(children))))
	}
}

func soakDisk(home string) (n int64) {
	for _, dir := range []string{"db", "archive", "payloads"} {
		_ = filepath.Walk(filepath.Join(home, dir), func(_ string, info fs.FileInfo, err error) error {
			if err == nil {
				n += info.Sys().(*syscall.Stat_t).Blocks * 512
			}
			return nil
		})
	}
	return n
}

// survivalSoak keeps clients busy, and holds the last third of the time against the middle one.
func survivalSoak(t *testing.T, clients int, length time.Duration, quota int64) {
	a := newAuditor(t, fmt.Sprintf("quota = '%dB'", quota))
	a.admit("warm", "web", "text")
	c, server, pid := a.client(), survivalServer(t.Context()).Command(t), a.Service().Pid
	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()
	var calls atomic.Int64
	var wraps []int
	for i := range clients {
		s := a.survivor(server, "s", fmt.Sprint("soak-", i))
		wraps = append(wraps, s.cmd.Process.Pid)
		load.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				if r, err := s.read([]int{1000, 1000, 10_000, 100_000}[n%4]); err != nil ||
					r.Clearance("verdict") != "framed" {
					t.Errorf("got %.300s, %v", r, err)
					return
				}
				calls.Add(1)
				time.Sleep(20 * time.Millisecond) // so that a faster machine does not just store more
			}
		})
	}
	const samples = 60
	var taken []soakSample
	var peak int64
	for range samples {
		time.Sleep(length / samples)
		state, err := service.Status.Call(ctx, c, service.None{})
		if hosttest.Must(t, err); state.Service.PID != pid {
			t.Fatal("the service was started again")
		}
		s := soakSample{"service goroutines": int64(state.Goroutines)}
		s.add("service", pid)
		for _, wrap := range wraps {
			s.add("wrap", wrap)
		}
		if taken, peak = append(taken, s), max(peak, soakDisk(a.Home)); peak > quota {
			t.Fatalf("the store takes %d bytes of a quota of %d: %+v", peak, quota, state.Store)
		}
	}
	stop()
	load.Wait()
	for _, name := range slices.Sorted(maps.Keys(taken[0])) {
		median := func(samples []soakSample) int64 {
			var values []int64
			for _, s := range samples {
				values = append(values, s[name])
			}
			slices.Sort(values)
			return values[len(values)/2]
		}
		before, after, slack := median(taken[samples/3:2*samples/3]), median(taken[2*samples/3:]), int64(clients)
		if strings.HasSuffix(name, "KiB") {
			slack = max(before/4, 32<<10) // Badger's memory tables fill and empty
		}
		if t.Logf("%s: %d, then %d", name, before, after); after > before+slack {
			t.Errorf("%s grew", name)
		}
	}
	state, err := service.Status.Call(t.Context(), c, service.None{})
	hosttest.Must(t, err)
	t.Logf(
		"%d calls; at most %d of %d bytes on disk; %+v; %s",
		calls.Load(),
		peak,
		quota,
		state.Store,
		a.Run("", "verify"),
	)
}
