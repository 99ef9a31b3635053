package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/httpapi/webtest"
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

// BenchmarkIdleMemory gives resident memory some seconds after a hundred calls. The targets are 60 MB for the service
// and 15 MB for wrap.
func BenchmarkIdleMemory(b *testing.B) {
	m := hosttest.NewMachine(b, "")
	p := connect(b, wrapCommand(m, serverCommand(b, "json", 10_000)))
	method, params := shape{}.request()
	for b.Loop() {
		for range 100 {
			p.call(b, method, params)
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
				// Resets the peak.
				hosttest.Must(b, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0))
				before[i] = megabytes(b, pid, "VmRSS")
			}
			method, params := shape{}.request()
			p.send(b, method, params)
			message := float64(p.receive(b)) / 1e6
			wrap, service := megabytes(b, pids[0], "VmHWM")-before[0], megabytes(b, pids[1], "VmHWM")-before[1]
			took := medians(b, 1, func() { p.call(b, method, params) })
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
					p.call(b, method, params)
					added += sign * time.Since(started)
					p.close()
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(added.Seconds()*1e3/float64(b.N), "added-ms")
		})
	}
}

// BenchmarkAdmitFrom32Clients wants 3,000 results of 1 KB a second, with the service under 300 MB.
func BenchmarkAdmitFrom32Clients(b *testing.B) {
	s := webtest.Serve(b, "")
	admitFrom32Clients(b, s, time.Second)
	var took []time.Duration
	for b.Loop() {
		took = admitFrom32Clients(b, s, 10*time.Second) // long enough for the store to flush and compact
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(len(took))/10, "results/s")
	b.ReportMetric(took[len(took)*99/100].Seconds()*1e3, "p99-ms")
	b.ReportMetric(megabytes(b, s.Process.Pid, "VmHWM"), "peak-MB")
}

// admitFrom32Clients posts results of 1 KB for a while, and returns how long each took, in order.
func admitFrom32Clients(b *testing.B, s *webtest.Service, length time.Duration) []time.Duration {
	var took [32][]time.Duration
	var clients sync.WaitGroup
	for n := range took {
		clients.Go(func() {
			buffer, body := make([]byte, 0, 4<<10), fmt.Sprintf(`{"context":"agent%d","text":%s}`, n,
				hosttest.Quote(records(1000, "")))
			for began, end := time.Now(), time.Now().Add(length); began.Before(end); began = time.Now() {
				post(b, s.Client, "/v1/admit", strings.Replace(body, stamp, fmt.Sprint(n, began.UnixNano()), 1), buffer)
				took[n] = append(took[n], time.Since(began))
			}
		})
	}
	clients.Wait()
	return slices.Sorted(slices.Values(slices.Concat(took[:]...)))
}
