package model

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/host/internal/netenv"
)

// Endpoints keeps the endpoint that the policy names now. It is safe for concurrent use.
type Endpoints struct {
	mu      sync.Mutex
	current *Endpoint
}

// Endpoint is an OpenAI-compatible chat endpoint. All calls share its limit on requests in progress.
type Endpoint struct {
	config clearance.Model
	url    string
	client *http.Client
	slots  chan struct{}
}

// For returns the endpoint of a policy that has a URL.
func (e *Endpoints) For(config clearance.Model) *Endpoint {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.current == nil || e.current.config != config {
		e.current = newEndpoint(config)
	}
	return e.current
}

func newEndpoint(config clearance.Model) *Endpoint {
	address, _ := url.Parse(config.URL) // the policy has checked it
	address.Path = strings.TrimSuffix(strings.TrimRight(address.Path, "/"), "/chat/completions")
	roots, _ := netenv.Roots() // without an authority that it lacks, the certificate is reported
	proxy := netenv.Proxy()
	transport := &http.Transport{
		Proxy:               func(r *http.Request) (*url.URL, error) { return proxy(r.URL) },
		TLSClientConfig:     &tls.Config{RootCAs: roots},
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: config.Parallel,
		IdleConnTimeout:     30 * time.Second,
	}
	// A redirect would take the data to a place that the policy does not name.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Endpoint{
		config: config,
		url:    address.JoinPath("chat/completions").String(),
		client: &http.Client{Transport: transport, CheckRedirect: stay, Timeout: time.Duration(config.Timeout)},
		slots:  make(chan struct{}, config.Parallel),
	}
}

// Key returns the endpoint's key, from the environment of whoever waits, or else from this process's.
func (e *Endpoint) Key(w Waiter) (string, error) {
	name := e.config.KeyEnv
	if name == "" {
		return "", nil
	}
	key := strings.TrimSpace(cmp.Or(w.Getenv(name), os.Getenv(name)))
	if key == "" || !httpguts.ValidHeaderFieldValue(key) {
		return "", words.Of("the variable that key_env names under [model] holds no key; " +
			"the user must set it where quarantine is started")
	}
	return key, nil
}

// maxWait is the longest Retry-After that is waited for.
const maxWait = 10 * time.Second

// Ask puts a question about one item.
func (e *Endpoint) Ask(ctx context.Context, key string, q Question, data []byte) Reply {
	select {
	case e.slots <- struct{}{}:
		defer func() { <-e.slots }()
	case <-ctx.Done():
		return e.unreachable(ctx.Err())
	}
	body := q.chatRequest(e.config.Name, data, false)
	r, err := e.post(ctx, key, body)
	if err == nil && r.refusesParameters() { // some take no schema, and some no temperature
		body = q.chatRequest(e.config.Name, data, true)
		r, err = e.post(ctx, key, body)
	}
	if err == nil && r.status == http.StatusTooManyRequests && 0 <= r.wait && r.wait <= maxWait {
		select { // it keeps its slot, which slows the other items too
		case <-time.After(r.wait):
		case <-ctx.Done():
		}
		r, err = e.post(ctx, key, body)
	}
	if err != nil {
		return e.unreachable(err)
	}
	return r.reply()
}

func (e *Endpoint) unreachable(err error) Reply {
	failure, _ := errors.AsType[net.Error](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case failure != nil && failure.Timeout():
		seconds := int(math.Ceil(time.Duration(e.config.Timeout).Seconds()))
		return outage(words.Of("the model timed out after %s s; "+
			"ask again, or have the user raise timeout under [model]", words.Number(seconds)))
	case untrusted:
		return outage(words.Of("the model's certificate is not trusted; " +
			"the user must name its authority in SSL_CERT_FILE"))
	case errors.Is(err, io.ErrUnexpectedEOF):
		return outage(cutShort)
	}
	return outage(words.Of("the model could not be reached; the user must start it, or check url under [model]"))
}

type response struct {
	status int
	wait   time.Duration // that Retry-After asks for; negative if it is not given
	body   []byte
}

func (e *Endpoint) post(ctx context.Context, key string, body []byte) (response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url, bytes.NewReader(body))
	if err != nil {
		return response{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header["Idempotency-Key"] = nil // not sent; it lets net/http repeat a request that met a stale connection
	if key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	r, err := e.client.Do(request)
	if err != nil {
		return response{}, err
	}
	defer r.Body.Close()
	body, err = io.ReadAll(io.LimitReader(r.Body, maxReply))
	return response{r.StatusCode, retryAfter(r.Header.Get("Retry-After")), body}, err
}

// retryAfter gives at most an hour, since the number is passed on to the agent.
func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseFloat(header, 64); err == nil && seconds >= 0 {
		return time.Duration(min(seconds, time.Hour.Seconds()) * float64(time.Second))
	}
	if when, err := http.ParseTime(header); err == nil {
		return min(max(time.Until(when), 0), time.Hour)
	}
	return -1
}

// lengthWords are how endpoints say that an input is too long. They share no code for it.
var lengthWords = []string{
	"context_length", "context length", "context_size", "context size", "context window",
	"too long", "too large", "too many tokens", "token count",
}

func (r response) inputTooLong() bool {
	// Some local servers say it with a 500. From a gateway, "too long" is about time.
	if r.isRefusal() || r.status == http.StatusInternalServerError && !r.says("took too long") {
		return slices.ContainsFunc(lengthWords, r.says)
	}
	return r.status == http.StatusRequestEntityTooLarge
}

func (r response) says(phrase string) bool {
	return bytes.Contains(bytes.ToLower(r.body), []byte(phrase))
}

func (r response) isRefusal() bool {
	return r.status == http.StatusBadRequest || r.status == http.StatusUnprocessableEntity
}

// refusesParameters is true too if the input might fit but for the room that is kept for the reply.
func (r response) refusesParameters() bool {
	return r.isRefusal() && (!r.inputTooLong() || r.says("max_tokens"))
}

func (r response) reply() Reply {
	status := words.Of("HTTP %s", words.Number(r.status))
	switch {
	case r.status == http.StatusOK:
		return completion(r.body)
	case r.inputTooLong():
		return Reply{Failure: TooLong}
	case r.status == http.StatusTooManyRequests && r.wait >= 0:
		return outage(words.Of("the model is over its rate limit (%s); ask again in %s s",
			status, words.Number(int(math.Ceil(r.wait.Seconds())))))
	case r.status == http.StatusTooManyRequests:
		return outage(words.Of("the model is over its rate limit (%s); ask again later", status))
	case r.status >= http.StatusInternalServerError:
		return outage(words.Of("the model's server failed (%s); ask again later", status))
	case r.status == http.StatusUnauthorized, r.status == http.StatusForbidden:
		return outage(words.Of("the model refused the key (%s); the user must check key_env under [model]", status))
	case r.isRefusal():
		return Reply{Failure: words.Of("the model refused the request (%s); "+
			"if it refuses every text, the user must check name under [model]", status)}
	}
	return outage(words.Of("the model's endpoint answered %s; the user must check url and name under [model]", status))
}

func completion(body []byte) Reply {
	root, err := rawjson.ParseLoose(body)
	if err != nil && bytes.HasPrefix(body, []byte("{")) {
		return Reply{Failure: cutShort}
	}
	for choice := range root.Get("choices").Elements() {
		if choice.Get("finish_reason").Str() == "length" {
			return Reply{Failure: cutShort}
		}
		return textOf(choice.Get("message").Get("content"))
	}
	return outage(words.Of("the model's endpoint gave no chat completion; the user must check url under [model]"))
}
