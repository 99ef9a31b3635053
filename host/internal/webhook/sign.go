package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host/internal/invalid"
)

const shortestKey = 24 // bytes, as the specification asks

// Secret returns what signs the events, unless the policy names a variable instead.
func (s *Sender) Secret(policy clearance.Approvals) (string, error) {
	if policy.SecretEnv != "" {
		return "", invalid.Errorf("the policy's secret_env says that the secret is in the variable %s; "+
			"give the receiver that one", policy.SecretEnv)
	}
	return s.storeSecret(), nil
}

func (s *Sender) storeSecret() string {
	return clearance.WebhookSecretPrefix + base64.StdEncoding.EncodeToString(s.state.Store.Secret("webhook"))
}

// keys returns at least one key. A variable holds two while a secret is being replaced.
func (s *Sender) keys(policy clearance.Approvals) (keys [][]byte, err error) {
	secrets := []string{s.storeSecret()}
	if policy.SecretEnv != "" {
		secrets = strings.Fields(os.Getenv(policy.SecretEnv))
	}
	if len(secrets) == 0 {
		return nil, fmt.Errorf("the variable %s, which secret_env names, is not set where the service runs",
			policy.SecretEnv)
	}
	for _, secret := range secrets {
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, clearance.WebhookSecretPrefix))
		if err != nil || len(key) < shortestKey {
			return nil, fmt.Errorf(`the variable %s must hold at least %d bytes in base64, `+
				`as "openssl rand -base64 32" prints`, policy.SecretEnv, shortestKey)
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// A message has the same id in every try.
type message struct {
	id   string
	body []byte
}

// sign sets the headers that prove m to have been sent now.
func (m message) sign(h http.Header, keys [][]byte) {
	now := strconv.FormatInt(time.Now().Unix(), 10)
	var signatures []string
	for _, key := range keys {
		mac := hmac.New(sha256.New, key)
		fmt.Fprintf(mac, "%s.%s.%s", m.id, now, m.body)
		signatures = append(signatures, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	h.Set("Webhook-Id", m.id)
	h.Set("Webhook-Timestamp", now)
	h.Set("Webhook-Signature", strings.Join(signatures, " "))
}
