//go:build unix

package e2e

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/service"
)

const survivalMarker = "OKAPIWORD"

// survivalServer answers each call with a new text of about "size" bytes, or with "flood" sends notifications until
// stop ends.
func survivalServer(stop context.Context) hosttest.Server {
	var count atomic.Int64
	return hosttest.Tools(
		`[{"name":"read","annotations":{"readOnlyHint":true}},{"name":"flood","annotations":{"readOnlyHint":true}}]`,
		func(r hosttest.Request) {
			for r.Tool() == "flood" && stop.Err() == nil {
				r.Send(`{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"more"}}`)
			}
			size := 0
			_, _ = fmt.Sscan(string(r.Arguments().Get("size").Raw()), &size)
			r.Reply(hosttest.TextResult(fmt.Sprint(survivalMarker, count.Add(1), strings.Repeat(" lorem", size/6))))
		},
	)
}

// A survivor is a client of wrap that remembers nothing, and is not upset when wrap dies.
type survivor struct {
	cmd  *exec.Cmd
	in   io.WriteCloser
	out  *bufio.Reader
	next int
}

func newSurvivor(a auditor, server []string, name, context string) (*survivor, error) {
	s := &survivor{cmd: a.Command(append([]string{"wrap", "--name", name, "--context", context, "--"}, server...)...)}
	out, err := s.cmd.StdoutPipe()
	if err == nil {
		s.in, err = s.cmd.StdinPipe()
	}
	if err == nil {
		s.out, err = bufio.NewReader(out), s.cmd.Start()
	}
	return s, err
}

func (s *survivor) send(method, params string) {
	s.next++
	fmt.Fprintf(s.in, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", s.next, method, params)
}

func (s *survivor) request(method, params string) (hosttest.Reply, error) {
	for s.send(method, params); ; {
		line, err := s.out.ReadBytes('\n')
		if v, _ := rawjson.Parse(line); err != nil || v.Get("id").Exists() {
			return hosttest.Reply{Value: v}, err
		}
	}
}

func (s *survivor) greet() {
	_, _ = s.request(
		"initialize",
		`{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"survivor","version":"1"}}`,
	)
	_, _ = s.request("tools/list", "{}")
}

func (s *survivor) read(size int) (hosttest.Reply, error) {
	return s.request("tools/call", fmt.Sprintf(`{"name":"read","arguments":{"size":%d}}`, size))
}

func (s *survivor) end() {
	_ = s.cmd.Process.Kill()
	_ = s.cmd.Wait()
}

func (a auditor) survivor(server []string, name, context string) *survivor {
	s, err := newSurvivor(a, server, name, context)
	hosttest.Must(a.t, err)
	a.t.Cleanup(s.end)
	s.greet()
	return s
}

func (a auditor) until(what string, holds func() bool) {
	a.t.Helper()
	for deadline := time.Now().Add(hosttest.Patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			a.t.Fatalf("it never came about that %s", what)
		}
	}
}

// wantRecorded holds that each call has its result on record, and that its context is tainted.
func (a auditor) wantRecorded(c *service.Client, contexts map[string]string) {
	a.t.Helper()
	for call, name := range contexts {
		if d, err := service.Show.Call(a.t.Context(), c, call); err != nil || d.Result == nil || d.Context != name {
			a.t.Fatalf("%s was delivered, and has no record: %v", call, err)
		}
		if found, err := service.Context.Call(a.t.Context(), c, host.Caller{Context: name}); err != nil ||
			found.Taint == nil {
			a.t.Fatalf("%s came back clean: %v", name, err)
		}
	}
}

func TestSurvivesKills(t *testing.T) {
	t.Parallel()
	survivalKills(t, 6)
}

// survivalKills kills the service, or a wrap, at random moments while results flow and old records are archived.
func survivalKills(t *testing.T, rounds int) {
	a, random := newAuditor(t, "[servers.s]\nread_only = ['*']"), rand.New(rand.NewPCG(8, 1))
	a.admit("warm", "web", "text")
	c, server := a.client(), survivalServer(t.Context()).Command(t)
	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()

	var mu sync.Mutex
	delivered, all, wraps := map[string]string{}, map[string]string{}, make([]*os.Process, 3)
	deliver := func(call, context string) {
		mu.Lock()
		defer mu.Unlock()
		delivered[call], all[call] = context, context
	}
	// The load rests while the whole log is checked, or each check would make the next one longer.
	var checking sync.RWMutex
	rest := func() { checking.RLock(); defer checking.RUnlock() }
	for i := range wraps {
		load.Go(func() {
			for life := 0; ctx.Err() == nil; life++ {
				name := fmt.Sprintf("wrap-%d-%d", i, life)
				s, err := newSurvivor(a, server, "s", name)
				if err != nil {
					t.Error(err)
					return
				}
				mu.Lock()
				wraps[i] = s.cmd.Process
				mu.Unlock()
				for s.greet(); err == nil && ctx.Err() == nil; rest() {
					var r hosttest.Reply
					if r, err = s.read(100 << (4 * i)); err == nil && strings.Contains(r.String(), survivalMarker) {
						deliver(r.Clearance("call"), name)
					}
				}
				s.end()
			}
		})
	}
	load.Go(func() { // each of these is the first taint of its context
		for i := 0; ctx.Err() == nil; i++ {
			r := host.AdmitRequest{
				Caller:  host.Caller{Context: fmt.Sprint("once-", i)},
				Content: []byte(survivalMarker),
			}
			if admitted, err := service.Admit.Call(ctx, c, r); err == nil {
				deliver(admitted.Call, r.Context)
			}
			time.Sleep(time.Millisecond)
			rest()
		}
	})

	for round := range rounds {
		a.until("results flow again", func() bool { mu.Lock(); defer mu.Unlock(); return len(delivered) >= 20 })
		victim := a.Service()
		if round%3 == 2 {
			mu.Lock()
			victim = wraps[random.IntN(len(wraps))]
			mu.Unlock()
		}
		if round%4 == 0 {
			load.Go(func() { _, _ = service.Archive.Call(ctx, c, time.Now()) })
		}
		time.Sleep(time.Duration(random.IntN(40_000)) * time.Microsecond)
		if victim != nil {
			_ = victim.Kill()
		}
		if round%3 == 1 { // and the next one, while it recovers
			next := a.Command("serve")
			hosttest.Must(t, next.Start())
			time.Sleep(time.Duration(random.IntN(60_000)) * time.Microsecond)
			_, _ = next.Process.Kill(), next.Wait()
		}
		mu.Lock()
		due := delivered
		delivered = map[string]string{}
		mu.Unlock()
		func() {
			checking.Lock()
			defer checking.Unlock()
			a.Run("", "verify")
			a.wantRecorded(c, due)
		}()
	}
	stop()
	load.Wait()
	a.Run("", "verify", "--replay")
	logged := map[string]bool{}
	hosttest.Must(
		t,
		service.Calls.Each(
			t.Context(),
			c,
			host.CallQuery{Verdict: "framed"},
			func(s host.CallSummary) error { logged[s.Call] = true; return nil },
		),
	)
	for call := range all {
		if !logged[call] {
			t.Fatalf("%s was delivered, and its record is gone", call)
		}
	}
	t.Logf("%d results were delivered", len(all))
}

// survivalDisk moves a machine's state folder onto a small disk of its own.
func survivalDisk(a auditor) (remount func(options string)) {
	saved := a.t.TempDir()
	hosttest.Must(a.t, os.CopyFS(saved, os.DirFS(a.Home)))
	if out, err := exec.Command("mount", "-t", "tmpfs", "-o", "size=100m,mode=700", "tmpfs", a.Home).
		CombinedOutput(); err != nil {
		a.t.Skipf("this needs a small disk, and mounting a tmpfs is not allowed here: %v: %s", err, out)
	}
	a.t.Cleanup(func() {
		a.Try("", "stop")
		hosttest.Must(a.t, exec.Command("umount", "-l", a.Home).Run())
	})
	hosttest.Must(a.t, os.CopyFS(a.Home, os.DirFS(saved)))
	return func(options string) {
		a.until(
			"the disk is remounted",
			func() bool { return exec.Command("mount", "-o", "remount,"+options, a.Home).Run() == nil },
		)
	}
}

// survivalOutage breaks something under a running wrap. Calls must then fail with these words, and go on once it is
// mended.
func survivalOutage(a auditor, words string, breakIt, mend func()) {
	agent := a.survivor(survivalServer(a.t.Context()).Command(a.t), "s", "talk")
	delivered := map[string]string{}
	var last hosttest.Reply
	works := func() bool {
		var err error
		last, err = agent.read(20_000)
		if hosttest.Must(a.t, err); strings.Contains(last.String(), survivalMarker) {
			delivered[last.Clearance("call")] = "talk"
		}
		return !last.Failed()
	}
	if !works() {
		a.t.Fatalf("before: %s", last)
	}
	breakIt()
	a.until("calls fail", func() bool { return !works() })
	if works() || !strings.Contains(last.Text(), words) {
		a.t.Errorf("the agent should hear %q: %.300s", words, last)
	}
	if out, stderr, code := a.Try(survivalMarker, "admit"); code != 1 || out != "" || !strings.Contains(stderr, words) {
		a.t.Errorf("admit should say %q: exit code %d: %s%s", words, code, out, stderr)
	}
	if out, stderr, _ := a.Try("", "status"); !strings.Contains(out+stderr, words) {
		a.until(
			"status says why",
			func() bool { out, stderr, _ = a.Try("", "status"); return strings.Contains(out+stderr, words) },
		)
	}
	mend()
	if !works() {
		a.t.Fatalf("afterwards: %s", last)
	}
	a.Run("", "verify", "--replay")
	a.wantRecorded(a.client(), delivered)
}

func TestSurvivesAFullDisk(t *testing.T) {
	t.Parallel()
	for name, filler := range map[string]int{"nearly": 60 << 20, "to the last byte": 101 << 20} {
		t.Run(name, func(t *testing.T) {
			a := newAuditor(t, "")
			survivalDisk(a)
			path := filepath.Join(a.Home, "filler")
			survivalOutage(
				a,
				"free",
				func() { _ = os.WriteFile(path, make([]byte, filler), 0o600) },
				func() { hosttest.Must(t, os.Remove(path)) },
			)
		})
	}
}

func TestSurvivesAReadOnlyStateFolder(t *testing.T) {
	t.Parallel()
	a := newAuditor(t, "")
	set := func(mode fs.FileMode) { hosttest.Must(t, os.Chmod(filepath.Join(a.Home, "db"), mode)) }
	lock, unlock := func() { set(0o500) }, func() { set(0o700) }
	if os.Getuid() == 0 { // whom no mode stops
		remount := survivalDisk(a)
		lock, unlock = func() { remount("ro") }, func() { remount("rw") }
	}
	survivalOutage(a, "check its permissions", func() { a.Run("", "stop"); lock() }, unlock)
}

func TestSurvivesADamagedTable(t *testing.T) {
	t.Parallel()
	a := newAuditor(t, "")
	flip := func() {
		tables, _ := filepath.Glob(filepath.Join(a.Home, "db", "*.sst"))
		data, err := os.ReadFile(tables[0])
		data[40] ^= 0xff
		hosttest.Must(t, errors.Join(err, os.WriteFile(tables[0], data, 0o600)))
	}
	survivalOutage(a, "is damaged", func() { a.Run("", "stop"); flip() }, flip)
}

func TestSurvivesADamagedCompilationCache(t *testing.T) {
	t.Parallel()
	a := newAuditor(t, "")
	compiled := filepath.Join(a.Home, "compiled")
	hosttest.Must(t, os.Remove(compiled)) // other tests share what it leads to
	a.admit("talk", "web", "before")
	a.Run("", "stop")
	damaged := 0
	hosttest.Must(t, filepath.WalkDir(compiled, func(path string, _ fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); len(data) > 1000 {
			copy(data[len(data)/2:], bytes.Repeat([]byte{0xcc}, 400))
			damaged, err = damaged+1, os.WriteFile(path, data, 0o600)
		}
		return err
	}))
	if _, shown := a.admit("talk", "web", "after"); damaged == 0 || !strings.Contains(shown, "\nafter\n") {
		t.Errorf("with %d files damaged, got %s", damaged, shown)
	}
	a.Run("", "verify", "--replay")
}

func TestSurvivesAnUpgradeAndATakeover(t *testing.T) {
	t.Parallel()
	a := newAuditor(t, "")
	agent := a.survivor(survivalServer(t.Context()).Command(t), "s", "talk")
	delivered := map[string]string{}
	serving := func() int {
		t.Helper()
		r, err := agent.read(100)
		if err != nil || r.Failed() {
			t.Fatalf("the old wrap did not carry on: %s %v", r, err)
		}
		delivered[r.Clearance("call")] = "talk"
		return a.Service().Pid
	}
	old, newer := serving(), *a.Machine
	newer.Binary = filepath.Join(t.TempDir(), "quarantine")
	// If we wrote it, a fork elsewhere could keep it busy.
	hosttest.Must(t, exec.Command("cp", a.Binary, newer.Binary).Run())
	if upgraded := newer.Service().Pid; upgraded == old || serving() != upgraded {
		t.Errorf("process %d should have given way to %d for good", old, upgraded)
	}

	explicit := a.Command("serve")
	hosttest.Must(t, explicit.Start())
	defer func() { _, _ = explicit.Process.Kill(), explicit.Wait() }()
	a.until("serve takes over", func() bool { return serving() == explicit.Process.Pid })
	if newer.Service().Pid != explicit.Process.Pid {
		t.Error("a service that a person started was replaced")
	}
	a.want(1, "already running", "serve")
	hosttest.Must(t, errors.Join(explicit.Process.Signal(os.Interrupt), explicit.Wait()))
	serving()
	a.Run("", "verify")
	a.wantRecorded(a.client(), delivered)
}

const survivalBurner = "[servers.burner.tools.read]\npipeline = [{ guest = 'jq', " +
	"args = { query = 'last(range(1e15))' } }]\n"

// survivalNuisances each start a bad neighbour, which goes on until ctx ends.
var survivalNuisances = map[string]func(ctx context.Context, a auditor){
	"stops-reading": func(ctx context.Context, a auditor) {
		s := a.survivor(survivalServer(ctx).Command(a.t), "deaf", "deaf")
		go func() {
			for range 200 {
				s.send("tools/call", `{"name":"read","arguments":{"size":30000}}`)
			}
		}()
		c := a.client()
		go func() {
			_ = service.Calls.Each(
				ctx,
				c,
				host.CallQuery{Follow: true, All: true},
				func(host.CallSummary) error { <-ctx.Done(); return ctx.Err() },
			)
		}()
	},
	"floods": func(ctx context.Context, a auditor) {
		s := a.survivor(survivalServer(ctx).Command(a.t), "loud", "loud")
		s.send("tools/call", `{"name":"flood"}`)
		_, _ = s.out.ReadBytes('\n')
		go func() { _, _ = io.Copy(io.Discard, s.out) }()
	},
	"burns-fuel": func(ctx context.Context, a auditor) {
		c, r := a.client(), host.AdmitRequest{Source: "burner/read", Content: []byte("1")}
		if first, err := service.Admit.Call(ctx, c, r); err != nil || !strings.Contains(first.Text(), "fuel") {
			a.t.Fatalf("the guest should run out of fuel: %s %v", first.Result, err)
		}
		for range 4 {
			go func() {
				for ctx.Err() == nil {
					_, _ = service.Admit.Call(ctx, c, r)
				}
			}()
		}
	},
}

func survivalCalls(t testing.TB, s *survivor, calls int) (each time.Duration) {
	started := time.Now()
	for range calls {
		if r, err := s.read(1000); err != nil || r.Clearance("verdict") != "framed" {
			t.Fatalf("got %.300s, %v", r, err)
		}
	}
	return time.Since(started) / time.Duration(calls)
}

func TestSurvivesBadNeighbours(t *testing.T) {
	t.Parallel()
	a := newAuditor(t, survivalBurner)
	agent := a.survivor(survivalServer(t.Context()).Command(t), "s", "talk")
	for _, name := range slices.Sorted(maps.Keys(survivalNuisances)) {
		survivalNuisances[name](t.Context(), a)
	}
	defer time.AfterFunc(hosttest.Patience, func() { _ = agent.cmd.Process.Kill() }).Stop()
	survivalCalls(t, agent, 50)
	a.Run("", "verify")
	a.Run("", "stop")
}

// BenchmarkNeighbours gives a call's time beside each bad neighbour, over its time alone. Beside one that only works as
// hard as it can, it is the fair share.
func BenchmarkNeighbours(b *testing.B) {
	measure := func(name string, start func(context.Context, auditor)) {
		b.Run(name, func(b *testing.B) {
			a := newAuditor(b, survivalBurner)
			agent := a.survivor(survivalServer(b.Context()).Command(b), "s", "talk")
			survivalCalls(b, agent, 200)
			alone := survivalCalls(b, agent, 1000)
			start(b.Context(), a)
			for b.Loop() {
				survivalCalls(b, agent, 1)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(alone), "x-alone")
		})
	}
	measure("only-busy", func(ctx context.Context, a auditor) {
		s := a.survivor(survivalServer(ctx).Command(a.t), "busy", "busy")
		go func() {
			for ctx.Err() == nil {
				_, _ = s.read(1000)
			}
		}()
	})
	for name, start := range survivalNuisances {
		measure(name, start)
	}
}
