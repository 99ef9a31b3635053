package advice

import (
	"time"

	"quarantine.example/quarantine/clearance"
)

func (a *Adviser) checkWebhook(s *Status, policy clearance.Approvals) {
	if f, failed := a.Webhook.Failure(policy); failed {
		s.note("the webhook failed at "+f.Time.Format(time.DateTime)+": "+f.Reason,
			"check its receiver, and [approvals] in the policy; it is tried again for each call that still waits")
	}
}
