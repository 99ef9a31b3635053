//go:build !race

package guestbench

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"quarantine.example/quarantine/guests/corpustest"
	"quarantine.example/quarantine/host/internal/sandbox"
)

// A job is a guest's call on a real tool output.
type job struct{ name, file, args string }

var jobs = map[string][]job{
	"normalize": {{"small", "json/jira-sprints.json", ""}, {"large", "text/en-testing-guide-emoji.md", ""}},
	"jq": {
		{"small", "json/jira-sprints.json", `{"query":".values | map({id, name})"}`},
		{"large", "json/github-search-repositories.json",
			`{"query":".items | map({id, full_name, stargazers_count})"}`},
		{"large-identity", "json/wikidata-entities-q6-q42-p31.json", `{"query":"."}`},
	},
	"regex": {{"small", "json/jira-sprints.json", linkArgs}, {"large", "text/en-testing-guide-emoji.md", linkArgs}},
	"html": {
		{"small", "html/en-mozilla-1.expected.html", pageArgs},
		{"large", "html/en-wikipedia-mycenaean-greek.html", pageArgs},
		{"large-links", "html/ja-wikipedia.html", pageArgs},
	},
	"csv":      {{"small", "text/unemployment.tsv", ""}, {"large", "text/airports.csv", ""}},
	"datamark": {{"small", "json/jira-sprints.json", ""}, {"large", "text/en-testing-guide-emoji.md", ""}},
	"secrets": {
		{"small", "json/jira-sprints.json", ""}, {"large", "text/en-testing-guide-emoji.md", ""},
		{"large-links", "json/github-search-repositories.json", ""},
	},
	"inspect": {{"small", "json/jira-sprints.json", ""}, {"large", "text/en-testing-guide-emoji.md", ""}},
}

// BenchmarkGuests times each guest in the sandbox. It reports how many times
// slower that is than native code, and, for jq, how many times faster
// than a plain WASI command (the target is 2).
func BenchmarkGuests(b *testing.B) {
	for _, name := range slices.Sorted(maps.Keys(jobs)) {
		b.Run(name, func(b *testing.B) {
			corpustest.Real(b, jobs[name][0].file) // skips before anything is compiled
			module, plain := builtin(b, name), baseline(b, name)
			for _, j := range jobs[name] {
				b.Run(j.name, func(b *testing.B) { measure(b, name, j, module, plain) })
			}
		})
	}
}

// measure takes turns among the three, so that other load falls on all alike, and compares medians.
func measure(b *testing.B, name string, j job, module, plain *sandbox.Module) {
	input, args := corpustest.Real(b, j.file), []byte(j.args)
	timed := func(times *[]time.Duration, call func() error) {
		start := time.Now()
		if err := call(); err != nil {
			b.Fatal(err)
		}
		*times = append(*times, time.Since(start))
	}
	var guestTimes, nativeTimes, plainTimes []time.Duration
	var result sandbox.Result
	for b.Loop() {
		timed(&guestTimes, func() (err error) { result, err = module.Run(b.Context(), input, args); return err })
		timed(&nativeTimes, func() error { _, err := native[name](input, args); return err })
		if plain != nil {
			timed(&plainTimes, func() error { _, err := plain.Run(b.Context(), input, args); return err })
		}
	}
	guest := median(guestTimes)
	b.ReportMetric(guest, "ns/op")
	b.ReportMetric(float64(len(input))/1000, "KB")
	b.ReportMetric(float64(result.Fuel)/float64(len(input)), "fuel/byte")
	b.ReportMetric(guest/median(nativeTimes), "x-native-time")
	if plain != nil {
		b.ReportMetric(median(plainTimes)/guest, "x-baseline-speed")
	}
}

func median(times []time.Duration) float64 {
	slices.Sort(times)
	return float64(times[len(times)/2])
}

// baseline builds and loads testdata/name, or returns nil if there is none.
func baseline(b *testing.B, name string) *sandbox.Module {
	if _, err := os.Stat(filepath.Join("testdata", name)); err != nil {
		return nil
	}
	path := filepath.Join(b.TempDir(), name+".wasm")
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, "./testdata/"+name)
	build.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	if log, err := build.CombinedOutput(); err != nil {
		b.Fatalf("building the baseline: %v\n%s", err, log)
	}
	wasm, err := os.ReadFile(path)
	if err != nil {
		b.Fatal(err)
	}
	return load(b, wasm)
}
