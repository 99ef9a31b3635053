package e2e

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"quarantine.example/quarantine/host/hosttest"
)

// A pipeScene is wrap between a client and a server that each do only what the test says.
type pipeScene struct {
	*hosttest.Client
	t       *testing.T
	machine *hosttest.Machine
	wrap    *os.Process
	ended   <-chan struct{} // wrap has
	exited  chan struct{}   // and nobody holds its output
	stdin   *os.File
	stdout  *os.File // wrap's own end
	seen    chan hosttest.Request
	deaf    *sync.RWMutex // while it is held, the client does not read
}

// onPipesAndSockets runs f on pipes, and on the sockets that Node gives a child.
func onPipesAndSockets(t *testing.T, policy string, f func(pipeScene)) {
	t.Parallel()
	for name, connect := range map[string]func(*[2]int) error{
		"pipes": func(ends *[2]int) error { return syscall.Pipe2(ends[:], syscall.O_CLOEXEC) },
		"sockets": func(ends *[2]int) (err error) {
			*ends, err = syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f(newPipeScene(t, policy, func() (r, w *os.File) {
				var ends [2]int
				hosttest.Must(t, connect(&ends))
				return os.NewFile(uintptr(ends[0]), ""), os.NewFile(uintptr(ends[1]), "")
			}))
		})
	}
}

func newPipeScene(t *testing.T, policy string, pipe func() (r, w *os.File)) pipeScene {
	s := pipeScene{
		t:       t,
		machine: hosttest.NewMachine(t, policy),
		exited:  make(chan struct{}),
		seen:    make(chan hosttest.Request, 64),
		deaf:    new(sync.RWMutex),
	}
	server := hosttest.Tools(wrapTools, func(r hosttest.Request) {
		if r.Arguments().Get("probe").Exists() {
			wrapEcho(r)
		} else {
			s.seen <- r
		}
	})
	cmd := s.machine.Command(append([]string{"wrap", "--name", "s", "--context", "c", "--"}, server.Command(t)...)...)
	inR, inW := pipe()
	outR, outW := pipe()
	cmd.Stdin, cmd.Stdout = inR, outW
	hosttest.Must(t, cmd.Start())
	hosttest.Must(t, inR.Close())
	s.wrap, s.stdin, s.stdout = cmd.Process, inW, outW
	waited := make(chan struct{})
	go func() { _, _ = cmd.Wait(), outW.Close(); close(waited) }()
	s.ended = waited
	s.Client = hosttest.NewClient(t, func(line []byte) { _, _ = inW.Write(append(line, '\n')) })
	go func() {
		defer close(s.exited)
		in := bufio.NewReader(outR)
		for line, err := in.ReadBytes('\n'); err == nil; line, err = in.ReadBytes('\n') {
			s.deaf.RLock()
			s.Receive(line[:len(line)-1])
			s.deaf.RUnlock()
		}
		_ = outR.Close()
	}()
	t.Cleanup(func() {
		_ = inW.Close()
		wrapWait(t, "wrap to exit", s.exited)
	})
	s.Initialize("{}")
	return s
}

// call starts a call, and returns once the server has it.
func (s pipeScene) call(params string) (hosttest.Request, func() hosttest.Reply) {
	_, wait := s.Start("tools/call", `{"name":"read"`+params+`}`)
	return <-s.seen, wait
}

func (s pipeScene) want(what, text string, reply hosttest.Reply) {
	s.t.Helper()
	if got, framed := hosttest.Unframe(reply.Text()); got != text || !framed {
		s.t.Errorf("%s: got %.300s", what, reply)
	}
}

func TestACallSurvivesWhateverComesBeforeItsReply(t *testing.T) {
	onPipesAndSockets(t, "page_bytes = 0", func(s pipeScene) {
		result := func(r hosttest.Request, text string) string {
			return `{"jsonrpc":"2.0","id":` + r.ID() + `,"result":` + hosttest.TextResult(text) + `}`
		}
		const progress = `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":"p",` +
			`"progress":1}}`
		for name, before := range map[string]func(r hosttest.Request) string{
			"a line of log":     func(hosttest.Request) string { return "starting\n" },
			"a byte order mark": func(hosttest.Request) string { return "\ufeff" },
			"another id": func(r hosttest.Request) string {
				r.Send(`{"jsonrpc":"2.0","id":"x","result":{}}`)
				time.Sleep(50 * time.Millisecond) // so that it is read by itself
				return ""
			},
			"a stop": func(hosttest.Request) string { s.machine.Run("", "stop"); return "" },
			"a kill": func(hosttest.Request) string { hosttest.Must(s.t, s.machine.Service().Kill()); return "" },
			"progress": func(r hosttest.Request) string {
				for r.Send(progress); !strings.Contains(s.Received()[len(s.Received())-1], `"progress":1`); {
					time.Sleep(time.Millisecond)
				}
				return ""
			},
			"another call": func(hosttest.Request) string {
				s.want("the other call", `{"probe":2}`, s.Call("read", `{"probe":2}`))
				return ""
			},
		} {
			r, wait := s.call(`,"_meta":{"progressToken":"p"}`)
			r.Send(before(r) + result(r, name))
			s.want(name, name, wait())
		}
		for _, size := range []int{5_000, 48_000, 49_152, 300_000} {
			text := strings.Repeat("x", size)
			r, wait := s.call(`,"arguments":{"text":"` + text + `"}`)
			r.Send(result(r, r.Arguments().Get("text").Str()) + "\r"[:size%3%2])
			s.want(fmt.Sprint(size, " bytes"), text, wait())
		}
		r, wait := s.call("")
		if r.Send(result(r, strings.Repeat("x\u202e", 11_000))); len(wait().String()) < 70_000 {
			s.t.Error("a reply that grew was cut")
		}

		r, _ = s.call("")
		s.Send(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":` + r.ID() + `}}`)
		if (<-s.seen).Method() != "notifications/cancelled" {
			s.t.Error("the server did not hear of a cancellation")
		}
		r.Reply(hosttest.TextResult("UNWANTED"))

		id, _ := s.Start("subscriptions/listen", "{}")
		<-s.seen
		s.Send(`{"jsonrpc":"2.0","id":` + id + `,"method":"tools/call","params":{"name":"read"}}`)
		time.Sleep(50 * time.Millisecond)
		s.Call("read", `{"probe":3}`)
		if all := strings.Join(s.Received(), "\n"); strings.Contains(all, "UNWANTED") ||
			!strings.Contains(all, "still in progress") || len(s.seen) > 0 {
			s.t.Error("a cancelled call was answered, or an id in use was taken")
		}

		r, wait = s.call("")
		if r.Die(); !strings.Contains(wait().Text(), "may have run") {
			s.t.Error("the server's end was not reported")
		}
		wrapWait(s.t, "wrap to exit", s.exited)
	})
}

func TestTheServiceWaitsForNoClient(t *testing.T) {
	onPipesAndSockets(t, "", func(s pipeScene) {
		s.deaf.Lock()
		var waits []func() hosttest.Reply
		text := strings.Repeat("lorem ", 5_000)
		for range 16 {
			_, wait := s.Start("tools/call", `{"name":"read"}`)
			(<-s.seen).Reply(hosttest.TextResult(text))
			waits = append(waits, wait)
		}
		s.machine.Run("", "stop")
		s.deaf.Unlock()
		for _, wait := range waits {
			s.want("a reply that waited", text, wait())
		}
	})
}

// fill leaves no room in the output of a wrap whose client has stopped reading.
func (s pipeScene) fill() {
	// A page, which a pipe takes whole or not at all.
	line := []byte(`{"method":"filler","params":"` + strings.Repeat("x", 4064) + "\"}\n")
	raw, err := s.stdout.SyscallConn()
	hosttest.Must(s.t, err)
	for range 2 { // the client takes a little more before it stops
		hosttest.Must(s.t, raw.Control(func(fd uintptr) {
			for err := error(nil); err == nil; {
				_, err = syscall.Write(int(fd), line)
			}
		}))
		time.Sleep(50 * time.Millisecond)
	}
}

func TestAClientThatStopsReadingCanStillEndWrap(t *testing.T) {
	onPipesAndSockets(t, "", func(s pipeScene) {
		s.deaf.Lock()
		defer s.deaf.Unlock()
		s.fill()
		s.Start("tools/call", `{"name":"write"}`) // held, so its reply is the relay's to write
		time.Sleep(50 * time.Millisecond)
		hosttest.Must(s.t, s.stdin.Close())
		wrapWait(s.t, "wrap to exit", s.ended)
	})
}

func TestABlockingOutputHoldsUpOnlyItsOwnWrap(t *testing.T) {
	onPipesAndSockets(t, "", func(s pipeScene) {
		r, wait := s.call("")
		s.deaf.Lock()
		s.fill()
		raw, err := s.stdout.SyscallConn()
		hosttest.Must(s.t, err)
		hosttest.Must(s.t, raw.Control(func(fd uintptr) { hosttest.Must(s.t, syscall.SetNonblock(int(fd), false)) }))
		r.Reply(hosttest.TextResult("late"))
		time.Sleep(50 * time.Millisecond)
		_, why, code := s.machine.Try("", "stop")
		if s.deaf.Unlock(); code != 0 {
			s.t.Error(why)
		}
		s.want("a reply that waited", "late", wait())
	})
}

func TestACallToAServerThatClosedItsInputFails(t *testing.T) {
	t.Parallel()
	const server = `read -r _; exec <&-; echo '{"jsonrpc":"2.0","id":1,"result":{}}'; exec sleep 300`
	agent := hosttest.NewMachine(t, "[servers.s]\nallow = ['*']").Start("wrap", "--name", "s", "--", "sh", "-c", server)
	agent.Request("ping", "{}")
	if reply := agent.Call("read", "{}"); !strings.Contains(reply.Text(), "was not sent") {
		t.Errorf("got %s", reply)
	}
}

func TestAKillLosesAndRepeatsNothing(t *testing.T) {
	onPipesAndSockets(t, "page_bytes = 0", func(s pipeScene) { killsDuringCalls(s, 8) })
}

func killsDuringCalls(s pipeScene, kills int) {
	records := func() int { return int(gjson.Get(s.machine.Run("", "status", "--json"), "store.records").Int()) }
	recorded := records()
	var over atomic.Bool
	var answered atomic.Int64
	var killer sync.WaitGroup
	defer killer.Wait()
	killer.Go(func() {
		defer over.Store(true)
		for random := rand.New(rand.NewPCG(2, 7)); kills > 0 && !s.t.Failed(); kills-- {
			// Wait for more answers, or one call could meet every kill.
			for due := answered.Load() + 10; answered.Load() < due && !s.t.Failed(); {
				time.Sleep(time.Millisecond)
			}
			victim := s.machine.Service()
			time.Sleep(time.Duration(random.IntN(10_000)) * time.Microsecond)
			_ = victim.Kill()
		}
	})
	before, calls := len(s.Received()), 0
	for random := rand.New(rand.NewPCG(2, 8)); !over.Load(); calls++ {
		text := fmt.Sprint(calls, strings.Repeat("x", 1<<random.IntN(13)))
		id, wait := s.Start("tools/call", `{"name":"read","arguments":{"text":"`+text+`"}}`)
		r := <-s.seen
		if r.ID() != id {
			s.t.Fatalf("the server got request %q in the place of %s", r.ID(), id)
		}
		r.Reply(hosttest.TextResult(r.Arguments().Get("text").Str()))
		s.want("request "+id, text, wait())
		answered.Add(1)
	}
	s.Call("read", `{"probe":1}`)
	if lines := s.Received()[before:]; len(lines) != calls+1 || len(s.seen) > 0 || slices.Contains(lines, "") {
		s.t.Errorf("%d calls got %d lines", calls+1, len(lines))
	}
	s.machine.Run("", "verify")
	if added := records() - recorded; added != 2*(calls+1) {
		s.t.Errorf("%d calls left %d records", calls+1, added)
	}
}
