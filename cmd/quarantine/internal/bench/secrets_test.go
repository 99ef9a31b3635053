package bench

import (
	"testing"

	"quarantine.example/quarantine/host/hosttest"
)

// BenchmarkSecrets gives the latency that wrap adds when it looks for secrets, as a multiple of what it adds when it
// does not. The target, for this and encryption together, is 1.2.
func BenchmarkSecrets(b *testing.B) {
	atEachSize(b, []string{"json", "structured", "blocks"}, func(b *testing.B, name string, size int) {
		server := serverCommand(b, name, size)
		method, params := shapes[name](size).request()
		under := func(mode string) func() {
			machine := hosttest.NewMachine(b, policy("frame")+"\nsecrets = '"+mode+"'")
			request := overStdio(b, wrapCommand(machine, server))
			return func() { request(method, params) }
		}
		direct := overStdio(b, command(server))
		m := medians(b, max(3, min(50, 1_000_000/size)), func() { direct(method, params) }, under("off"), under("mark"))
		b.ReportMetric(m[1]-m[0], "off-µs")
		b.ReportMetric(m[2]-m[0], "on-µs")
		b.ReportMetric((m[2]-m[0])/(m[1]-m[0]), "x-off")
	})
}
