package httpapi

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/httpapi/webtest"
)

func (f fixture) probe(path string) webtest.Response {
	return f.With("Authorization", "").Do("GET", path, "")
}

func (f fixture) awaitReady(t *testing.T) {
	t.Helper()
	eventually(t, "the service was ready", func() bool { return f.probe(readyPath).Status == 200 })
}

func (f fixture) awaitNotReady(t *testing.T, cause string) {
	t.Helper()
	eventually(t, "readiness failed with "+cause, func() bool {
		return strings.Contains(f.probe(readyPath).String(), cause)
	})
	if r := want(t, f.probe(readyPath), 503); strings.Contains(r.String(), f.host.Home()) {
		t.Errorf("anyone can learn a path: %s", r)
	}
	want(t, f.probe(healthPath), 200)
}

// The names here are only ever header values.
func TestOnlyTheProbesTakeAnyHost(t *testing.T) {
	f := start(t, "", patient)
	f.awaitReady(t)
	for _, name := range []string{"192.0.2.1:7847", "quarantine.default.svc"} {
		named := f.With("Host", name)
		for _, path := range []string{healthPath, readyPath} {
			want(t, named.With("Authorization", "").Do("GET", path, ""), 200)
			want(t, named.With("Origin", "http://"+name).Do("GET", path, ""), 403)
			want(t, named.Do("GET", path+"/../metrics", ""), 403)
		}
		want(t, named.Post("/v1/admit", `{"text":"a"}`), 403, "--allow-host")
	}
}

func TestTheServiceIsNotReadyWithNoPolicy(t *testing.T) {
	f := start(t, "not toml", patient)
	f.awaitNotReady(t, "the policy cannot be used")
	hosttest.SetPolicy(t, f.host.Home(), `posture = "strict"`)
	f.awaitReady(t)
	hosttest.SetPolicy(t, f.host.Home(), "not toml, again")
	if err := f.host.Ready(); err != nil {
		t.Errorf("the last good policy is in force, yet %v", err)
	}
}

func TestTheServiceIsNotReadyWithoutItsStore(t *testing.T) {
	f := start(t, "", patient)
	f.awaitReady(t)
	keys := filepath.Join(f.host.Home(), "keys")
	hosttest.Must(t, os.Rename(keys, keys+".away"))
	f.awaitNotReady(t, "the store cannot be used")
	hosttest.Must(t, os.Rename(keys+".away", keys))
	f.awaitReady(t)
}
