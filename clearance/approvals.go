package clearance

import (
	"net/url"
	"strings"
)

// Approvals is the policy for telling an application of held calls.
type Approvals struct {
	Webhook   string `toml:"webhook"`    // it may hold a credential, so no message quotes it
	SecretEnv string `toml:"secret_env"` // with none, the store's own secret signs
	Details   bool   `toml:"details"`    // an event may quote the call
}

func (a *Approvals) compile(c *checker) {
	if a.Webhook == "" {
		c.require(*a == Approvals{}, `give the webhook's address, as in webhook = "https://app.example/held"`,
			"approvals")
		return
	}
	u, err := url.Parse(a.Webhook)
	c.require(err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != "",
		`write the webhook like "https://app.example/held"`, "approvals", "webhook")
	c.require(isVariableName(a.SecretEnv) && !strings.HasPrefix(a.SecretEnv, WebhookSecretPrefix),
		`secret_env is the name of an environment variable, such as "WEBHOOK_SECRET", and not the secret itself`,
		"approvals", "secret_env")
}

// WebhookSecretPrefix starts a secret of the Standard Webhooks specification.
const WebhookSecretPrefix = "whsec_"
