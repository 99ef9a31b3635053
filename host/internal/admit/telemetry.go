package admit

import (
	"time"

	"quarantine.example/quarantine/host/internal/telemetry"
)

// report ends the span of an admission, which gave c or else err.
func (c committed) report(span telemetry.Span, err error) {
	if j := c.judged; j != nil {
		a := telemetry.Admission{
			Context: j.context.Name, Envelope: j.envelope, Result: &j.result, ToolError: j.isError,
		}
		if j.draft != nil {
			a.ToolError, a.RPCError = j.isError || j.draft.IsError, j.draft.ErrorCode
		}
		span.Admitted(a)
	}
	span.End(err)
}

// ran counts a run of a guest that has just ended, and gives it a span.
func (a *admission) ran(guest string, started time.Time, fuel uint64, err error) {
	a.state.Meters.Ran(guest, time.Since(started), fuel)
	a.state.Telemetry.Guest(a.ctx, telemetry.GuestRun{Guest: guest, Started: started, Fuel: fuel, Failed: err != nil})
}
