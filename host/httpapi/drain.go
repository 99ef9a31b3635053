package httpapi

import (
	"context"
	"net/http"
	"time"
)

// shutdownGrace is how long the calls in progress have when the service is stopped, and not drained.
const shutdownGrace = 2 * time.Second

// finishCalls waits for the calls in progress: for the drain's time, and no longer than the grace once stop has ended.
func (s *server) finishCalls(stop context.Context) {
	calls := s.ledger.atWork()
	if calls == 0 {
		return
	}
	stopped := stop.Done()
	var drainOver, graceOver <-chan time.Time
	if stop.Err() == nil {
		drainOver = time.After(s.DrainTime)
		s.Log.Info().Int("calls", calls).Stringer("at_most", s.DrainTime).
			Msg("waiting for the calls in progress; a second signal ends the service now")
	}
	tick := time.NewTicker(10 * time.Millisecond)
	defer tick.Stop()
	for s.ledger.atWork() > 0 {
		select {
		case <-tick.C:
		case <-stopped:
			stopped, graceOver = nil, time.After(shutdownGrace)
		case <-graceOver:
			return
		case <-drainOver:
			s.Log.Warn().Int("calls", s.ledger.atWork()).Msg("calls outlasted the drain; give a longer --drain")
			return
		}
	}
}

// closeConnections gives the last replies a short while to leave.
func closeConnections(web *http.Server) {
	grace, cancel := context.WithTimeout(context.Background(), shutdownGrace)
	defer cancel()
	_ = web.Shutdown(grace)
	_ = web.Close()
}
