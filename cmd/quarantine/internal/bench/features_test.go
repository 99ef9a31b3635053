package bench

import (
	"fmt"
	"strings"
	"testing"

	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/httpapi/webtest"
)

// interfaces is a host in this process and a service with HTTP, under one posture.
type interfaces struct {
	b       *testing.B
	host    *host.Host
	service *webtest.Service
	buffer  []byte
	stamps  int
}

var caller = host.Caller{Context: "bench"}

func newInterfaces(b *testing.B, policy string) *interfaces {
	return &interfaces{
		b:       b,
		host:    hosttest.Open(b, policy),
		service: webtest.Serve(b, policy),
		buffer:  make([]byte, 0, 4<<20),
	}
}

// fresh returns text with a new stamp, so that no cache has met it.
func (i *interfaces) fresh(text string) string {
	i.stamps++
	return strings.Replace(text, stamp, fmt.Sprint(i.stamps), 1)
}

func (i *interfaces) post(path, members string) []byte {
	return post(i.b, i.service.Client, path, `{"context":"bench",`+members+"}", i.buffer)
}

// A timed is one way to use a feature.
type timed struct {
	name string
	use  func()
}

// report gives the whole time of each way.
func (i *interfaces) report(ways ...timed) {
	var uses []func()
	for _, w := range ways {
		uses = append(uses, w.use)
	}
	for n, took := range medians(i.b, 5, uses...) {
		i.b.ReportMetric(took, ways[n].name+"-µs")
	}
}

func (i *interfaces) goAPI(use func() error) timed {
	return timed{"go-api", func() { hosttest.Must(i.b, use()) }}
}

// hook is an event of Claude Code's about one of its own tools.
func (i *interfaces) hook(event, tool, members string) timed {
	text := `{"session_id":"bench","cwd":"/project","hook_event_name":"` + event + `","tool_name":"` + tool +
		`","tool_use_id":"use` + stamp + `",` + members + "}"
	return timed{"hook", func() { i.service.Run(i.fresh(text), "hook") }}
}

// BenchmarkAdmit times one text through each interface. The command and the hook are whole processes.
func BenchmarkAdmit(b *testing.B) {
	atEachSize(b, postures, func(b *testing.B, posture string, size int) {
		i, text := newInterfaces(b, policy(posture)), records(size, "")
		quoted := hosttest.Quote(text)
		i.report(
			i.goAPI(func() error {
				_, err := i.host.Admit(b.Context(), host.AdmitRequest{Caller: caller, Content: []byte(i.fresh(text))})
				return err
			}),
			timed{"v1", func() { i.post("/v1/admit", `"text":`+i.fresh(quoted)) }},
			timed{"command", func() { i.service.Run(i.fresh(text), "admit", "--context", "bench") }},
			i.hook(
				"PostToolUse",
				"WebFetch",
				`"tool_input":{"url":"https://docs.example/a"},"tool_response":{"result":`+quoted+"}",
			),
		)
	})
}

// BenchmarkAdmitShapes is BenchmarkAdmit on whole results of other shapes.
func BenchmarkAdmitShapes(b *testing.B) {
	atEachSize(b, resultShapes, func(b *testing.B, name string, size int) {
		i, result := newInterfaces(b, policy("frame")), shapes[name](size).result
		i.report(
			i.goAPI(func() error {
				_, err := i.host.Admit(
					b.Context(),
					host.AdmitRequest{Caller: caller, Content: []byte(i.fresh(result)), IsResult: true},
				)
				return err
			}),
			timed{"v1", func() { i.post("/v1/admit", `"result":`+i.fresh(result)) }},
			timed{"command", func() { i.service.Run(i.fresh(result), "admit", "--result", "--context", "bench") }},
		)
	})
}

// BenchmarkDerive runs jq on a withheld text, with a new query each time. "run" records nothing, and loads its guest
// each time.
func BenchmarkDerive(b *testing.B) {
	for _, size := range sizes {
		b.Run(sizeName(size), func(b *testing.B) {
			i, text := newInterfaces(b, policy("sealed")), records(size, "")
			own, served, tools := i.handles(text)
			args := func() string { return i.fresh(`{"query":"[.items[].comments] | add + ` + stamp + `"}`) }
			members := func() string { return `"handle":"` + served + `","guest":"jq","args":` + args() }
			i.report(
				i.goAPI(func() error {
					_, err := i.host.Derive(
						b.Context(),
						host.DeriveRequest{Caller: caller, Handle: own, Guest: "jq", Args: []byte(args())},
					)
					return err
				}),
				timed{"v1", func() { i.post("/v1/derive", members()) }},
				timed{
					"tool",
					func() { tools.call(b, "tools/call", `{"name":"quarantine_derive","arguments":{`+members()+"}}") },
				},
				timed{
					"command",
					func() { i.service.Run(text, "run", "jq", "--arg", "query=[.items[].comments] | add") },
				},
			)
		})
	}
}

// BenchmarkRead reads the second page of a long text.
func BenchmarkRead(b *testing.B) {
	for _, size := range sizes[1:] {
		b.Run(sizeName(size), func(b *testing.B) {
			i := newInterfaces(b, "")
			own, served, tools := i.handles(records(size, ""))
			members := `"handle":"` + served + `","page":2`
			i.report(
				i.goAPI(func() error {
					_, err := i.host.Read(b.Context(), host.ReadRequest{Caller: caller, Handle: own, Page: 2})
					return err
				}),
				timed{"v1", func() { i.post("/v1/read", members) }},
				timed{
					"tool",
					func() { tools.call(b, "tools/call", `{"name":"quarantine_read","arguments":{`+members+"}}") },
				},
			)
		})
	}
}

// handles admits text to the host and to the service, and connects to the service's own tools.
func (i *interfaces) handles(text string) (own, served string, tools *peer) {
	admitted, err := i.host.Admit(i.b.Context(), host.AdmitRequest{Caller: caller, Content: []byte(text)})
	hosttest.Must(i.b, err)
	served = hosttest.Handles(string(i.post("/v1/admit", `"text":`+hosttest.Quote(text))))[0]
	return hosttest.Handles(admitted.Text())[0], served, connect(i.b, i.service.Command("mcp", "--context", "bench"))
}

// BenchmarkDecide has the gate allow a write from a tainted context, with arguments of each size.
func BenchmarkDecide(b *testing.B) {
	for _, size := range sizes {
		b.Run(sizeName(size), func(b *testing.B) {
			i, arguments := newInterfaces(b, "[servers.notes]\nallow = ['*']"), shapes["arguments"](size).arguments
			i.handles(records(sizes[1], ""))
			i.report(
				i.goAPI(func() error {
					_, err := i.host.Gate(
						b.Context(),
						host.GateRequest{
							Caller:    caller,
							Server:    "notes",
							Tool:      "save",
							Arguments: []byte(i.fresh(arguments)),
						},
					)
					return err
				}),
				timed{"v1", func() {
					if reply, _ := rawjson.Parse(i.post("/v1/gate",
						`"server":"notes","tool":"save","arguments":`+
							i.fresh(arguments))); reply.Get("decision").Str() != host.Allow {
						b.Fatalf("got %.300s", reply.Raw())
					}
				}},
				i.hook("PreToolUse", "Write", `"tool_input":`+arguments),
			)
		})
	}
}

// BenchmarkObserve adds a step of 1 KB to a trace.
func BenchmarkObserve(b *testing.B) {
	i, text := newInterfaces(b, ""), prose(1000, " ", ". ", english)
	i.handles(records(sizes[1], ""))
	i.report(
		i.goAPI(func() error {
			_, err := i.host.Observe(b.Context(), host.Observation{Caller: caller, Text: i.fresh(text)})
			return err
		}),
		timed{"v1", func() { i.post("/v1/observe", `"text":"`+i.fresh(text)+`"`) }},
		timed{"command", func() { i.service.Run("", "trace", "observe", "--context", "bench", i.fresh(text)) }},
	)
}
