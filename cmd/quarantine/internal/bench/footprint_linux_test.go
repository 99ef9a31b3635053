package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"quarantine.example/quarantine/host/hosttest"
)

// megabytes reads one of a process's memory figures, such as VmRSS.
func megabytes(b *testing.B, pid int, field string) (mb float64) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	hosttest.Must(b, err)
	_, value, _ := strings.Cut(string(status), field+":")
	_, err = fmt.Sscan(value, &mb)
	hosttest.Must(b, err)
	return mb * 1024 / 1e6
}

// BenchmarkIdleMemory gives resident memory some seconds after a hundred calls. The targets are 60 MB for the service and 15 MB for wrap.
func BenchmarkIdleMemory(b *testing.B) {
	m := hosttest.NewMachine(b, "")
	p := connect(b, wrapCommand(m, serverCommand(b, "json", 10_000)))
	method, params := shape{}.request()
	for b.Loop() {
		for range 100 {
			p.send(b, method, params)
			p.receive(b)
		}
		time.Sleep(7 * time.Second)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(megabytes(b, p.cmd.Process.Pid, "VmRSS"), "wrap-MB")
	b.ReportMetric(megabytes(b, p.cmd.Process.Pid, "RssAnon"), "wrap-private-MB")
	b.ReportMetric(megabytes(b, m.Service().Pid, "VmRSS"), "service-MB")
}

// BenchmarkLarge gives time per megabyte, which must stay flat, and how far one
// message raises the peak memory of wrap and of the service. The target is 6 times its size.
func BenchmarkLarge(b *testing.B) {
	for _, size := range []int{4_000_000, 16_000_000, 29_000_000} { // the last is a message of nearly 32 MiB
		b.Run(sizeName(size), func(b *testing.B) {
			m := hosttest.NewMachine(b, policy("frame"))
			p := connect(b, wrapCommand(m, serverCommand(b, "json", size)))
			pids, before := []int{p.cmd.Process.Pid, m.Service().Pid}, [2]float64{}
			time.Sleep(3 * time.Second)
			for i, pid := range pids {
				hosttest.Must(b, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0)) // resets the peak
				before[i] = megabytes(b, pid, "VmRSS")
			}
			method, params := shape{}.request()
			p.send(b, method, params)
			message := float64(p.receive(b)) / 1e6
			wrap, service := megabytes(b, pids[0], "VmHWM")-before[0], megabytes(b, pids[1], "VmHWM")-before[1]
			took := medians(b, 1, func() { p.send(b, method, params); p.receive(b) })
			b.ReportMetric(took[0]/1e3/message, "ms/MB")
			b.ReportMetric(wrap/message, "wrap-x-message")
			b.ReportMetric(service/message, "service-x-message")
		})
	}
}

// BenchmarkStart gives what wrap adds to the time from a server's start to its first reply.
// The targets are 30 ms with the service running, 400 ms without, and 3 s the very first time.
func BenchmarkStart(b *testing.B) {
	server := serverCommand(b, "json", 1000)
	for _, state := range []string{"running", "stopped", "first-ever"} {
		b.Run(state, func(b *testing.B) {
			m := hosttest.NewMachine(b, "")
			connect(b, wrapCommand(m, server)).close()
			method, params := shape{}.request()
			var added time.Duration
			for b.Loop() {
				if state != "running" {
					m.Run("", "stop")
				}
				if state == "first-ever" {
					entries, _ := filepath.Glob(filepath.Join(m.Home, "*"))
					for _, entry := range entries {
						hosttest.Must(b, os.RemoveAll(entry))
					}
				}
				for sign, cmd := range map[time.Duration]*exec.Cmd{1: wrapCommand(m, server), -1: command(server)} {
					started := time.Now()
					p := connect(b, cmd)
					p.send(b, method, params)
					p.receive(b)
					added += sign * time.Since(started)
					p.close()
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(added.Seconds()*1e3/float64(b.N), "added-ms")
		})
	}
}
