package httpapi

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"quarantine.example/quarantine/host/httpapi/webtest"
)

// BenchmarkAnswerToWaiter times the real service, from the start of an approver's POST to the last reply of two
// waiters: the agent, and the user's list. Each other user has five calls held, and a waiter on their own list.
func BenchmarkAnswerToWaiter(b *testing.B) {
	for _, others := range []int{0, 1000} {
		b.Run(fmt.Sprint("other-users=", others), func(b *testing.B) {
			s := webtest.Serve(b, "")
			app, desk := holderOn(s, "app", "agent"), holderOn(s, "desk", "approver")
			holdForUsers(b, app, others)
			for i := range others {
				keepWaiting(b, desk.With(userHeader, fmt.Sprint("u", i)))
			}
			app, desk = app.With(userHeader, "timed"), desk.With(userHeader, "timed")
			timeAnswer(b, app, desk, "first") // which waits for the guests to be compiled
			var times []time.Duration
			for b.Loop() {
				times = append(times, timeAnswer(b, app, desk, fmt.Sprint(len(times))))
			}
			slices.Sort(times)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(times[len(times)/2].Seconds()*1e3, "p50-ms")
			b.ReportMetric(times[len(times)*99/100].Seconds()*1e3, "p99-ms")
		})
	}
}

func holdForUsers(b *testing.B, app webtest.Client, users int) {
	for i := range 5 * users {
		holdMail(b, app.With(userHeader, fmt.Sprint("u", i%users)), "a@example.com", fmt.Sprint(i))
	}
}

// keepWaiting has c wait on its list until the benchmark ends.
func keepWaiting(b *testing.B, c webtest.Client) {
	request := c.Request("GET", nextList(c), "").WithContext(b.Context())
	request.Body = nil
	go func() {
		for {
			reply, err := http.DefaultClient.Do(request)
			if err != nil {
				return
			}
			reply.Body.Close()
		}
	}()
}

func timeAnswer(b *testing.B, app, desk webtest.Client, body string) time.Duration {
	path := holdMail(b, app, "a@example.com", body)
	next := nextList(desk)
	var state, list webtest.Response
	var requests sync.WaitGroup
	requests.Go(func() { state = app.Do("GET", path+"?wait=60", "") })
	requests.Go(func() { list = desk.Do("GET", next, "") })
	time.Sleep(10 * time.Millisecond) // for both to be waiting
	began := time.Now()
	desk.Post(path, `{"allow":"once"}`)
	requests.Wait()
	took := time.Since(began)
	if state.Get("state").Str() != "approved" || list.Status != http.StatusOK || listed(list) != nil {
		b.Fatalf("the waiters got %s and %s", state, list)
	}
	return took
}

// BenchmarkListApprovals lists one user's five held calls, and all 5,000.
func BenchmarkListApprovals(b *testing.B) {
	s := webtest.Serve(b, "")
	desk := holderOn(s, "desk", "approver")
	holdForUsers(b, holderOn(s, "app", "agent"), 1000)
	for count, c := range map[int]webtest.Client{5: desk.With(userHeader, "u0"), 5000: desk} {
		b.Run(fmt.Sprint(count, "-of-5000"), func(b *testing.B) {
			for b.Loop() {
				if got := len(listed(c.Do("GET", "/v1/approvals", ""))); got != count {
					b.Fatalf("%d are listed", got)
				}
			}
		})
	}
}
