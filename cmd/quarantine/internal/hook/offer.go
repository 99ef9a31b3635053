package hook

import (
	"context"

	"quarantine.example/quarantine/framing"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/service"
)

// offerHandles hands a sub-agent the handles in its prompt. Only the conversation
// can: every sub-agent is its child, even one that another sub-agent starts.
func (u use) offerHandles(ctx context.Context) error {
	if u.kind != delegates || u.agent.Sub != "" {
		return nil
	}
	prompt := u.input.Get("prompt").Text()
	for range framing.FindHandles(prompt) {
		_, err := service.OfferHandles.Call(ctx, u.Service, host.Offer{Caller: u.Caller, Prompt: prompt})
		return err
	}
	return nil
}
