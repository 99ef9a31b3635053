package clearance

import (
	"strings"
	"testing"
)

func TestAWebhooksPolicyIsRefusedWithItsCauseAndNoCredential(t *testing.T) {
	const hook = "[approvals]\nwebhook = 'https://app.example'\n"
	for file, want := range map[string]string{
		"[approvals]\ndetails = true":                         "line 1: give the webhook's address",
		"[approvals]\nwebhook = 'app.example/?key=marker'":    "line 2: write the webhook like",
		"[approvals]\nwebhook = 'https://a:marker@b:c/%zz'":   "line 2: write the webhook like",
		"[approvals]\nwebhook = 'ftp://a:marker@app.example'": "line 2: write the webhook like",
		hook + "secret_env = 'whsec_marker'":                  "line 3: secret_env is the name",
		hook + "secret_env = 'marker+/='":                     "line 3: secret_env is the name",
	} {
		_, err := ParsePolicy([]byte(file))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "marker") {
			t.Errorf("%s: got %v, want %q", file, err, want)
		}
	}
}
