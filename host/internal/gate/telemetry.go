package gate

import "quarantine.example/quarantine/host/internal/telemetry"

// report ends the span of d.
func (d *decision) report(span telemetry.Span, err error) {
	if err == nil {
		span.Decided(telemetry.Gated{
			Account: d.proposal.Caller.Whose(), Envelope: d.Ticket.Envelope, Decision: d.summary(),
			Record: d.request, DryRun: d.proposal.DryRun,
		})
	}
	span.End(err)
}

func (o *Outcome) summary() telemetry.Decision {
	switch {
	case o.Allowed:
		return telemetry.Allowed
	case o.Question != nil:
		return telemetry.Asked
	case o.Approval == nil:
		return telemetry.Refused
	case o.Approval.State == Denied:
		return telemetry.Denied
	}
	return telemetry.Held
}
