package host_test

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
)

const (
	outlinePageBytes = 8000
	pagedContract    = "page_bytes = 8000" + anyTool + `
[servers.s.tools.list]
pipeline = [{ guest = "jq", args = { query = ". # title" } }]
clear = { "$.total" = { type = "integer" }, "$.issues[*].number" = { type = "integer" } }
[servers.s.tools.numbers]
clear = { "$[*]" = { type = "integer" }, "$.n" = { type = "integer" } }
`
)

func issueList(n int) string {
	issues := make([]string, n)
	for i := range issues {
		issues[i] = fmt.Sprintf(`{"number":%d,"title":"%d \"%s\"","%[3]s":1}`, i, i, planted)
	}
	return fmt.Sprintf(`{"issues":[%s],"total":%d}`, strings.Join(issues, ","), n)
}

var nextPage = regexp.MustCompile(`call quarantine_read with (\{.*\})`)

// pages follows a result to its last page, and returns each JSON text of each.
func (a bedAgent) pages(reply hosttest.Reply) (texts []rawjson.Value) {
	a.t.Helper()
	for {
		for _, block := range reply.Blocks() {
			if strings.HasPrefix(block, "[quarantine] ") {
				continue
			}
			text, err := rawjson.Parse([]byte(block))
			if err != nil {
				a.t.Fatalf("a page is not JSON: %.300s", block)
			}
			texts = append(texts, text)
		}
		next := nextPage.FindStringSubmatch(reply.Text())
		if next == nil {
			return texts
		}
		reply = a.Call("quarantine_read", next[1])
	}
}

// expectIssues checks that pages hold issueList(n), and returns the titles as they are shown.
func (a bedAgent) expectIssues(pages []rawjson.Value, n int) (titles []string) {
	a.t.Helper()
	for i, page := range pages {
		if size := len(page.Raw()); size > outlinePageBytes*21/20 || size < outlinePageBytes/2 && i < len(pages)-1 {
			a.t.Errorf("page %d of %d has %d bytes", i+1, len(pages), size)
		}
		for issue := range page.Get("issues").Elements() {
			if string(issue.Get("number").Raw()) != strconv.Itoa(len(titles)) || issue.Len() != 3 {
				a.t.Fatalf("issue %d is %s", len(titles), issue.Raw())
			}
			titles = append(titles, issue.Get("title").Str())
		}
	}
	if len(titles) != n || string(pages[0].Get("total").Raw()) != strconv.Itoa(n) {
		a.t.Fatalf("got %d of %d issues, from the page %.200s", len(titles), n, pages[0].Raw())
	}
	return titles
}

func TestALongOutlineIsPagedUnderEveryPosture(t *testing.T) {
	b := newBed(t, pagedContract, nil)
	const n = 2000 // of three fields each, which is more than one message may hold
	for _, posture := range []clearance.Posture{clearance.Sealed, clearance.Strict} {
		a := b.agent(string(posture), posture)
		titles := a.expectIssues(a.pages(a.text("list", issueList(n))), n)
		for _, i := range []int{0, n / 2, n - 1} {
			a.expectValue(a.derive(titles[i], "regex", `{"pattern":"^\\d+","first":true}`, anInteger), strconv.Itoa(i))
		}
		a.expectNothingPlanted()
		if b.tainted(string(posture)) {
			t.Errorf("pages tainted a %s context", posture)
		}
	}
	open := b.agent("open", clearance.Frame)
	for i, title := range open.expectIssues(open.pages(open.text("list", issueList(200))), 200) {
		if text, ok := hosttest.Unframe(title); !ok || text != fmt.Sprintf("%d %q", i, planted) {
			t.Fatalf("title %d is %s", i, title)
		}
	}
	b.expectReplay()
}

func TestALongOutlinesHandleStandsForTheWhole(t *testing.T) {
	b := newBed(t, pagedContract, nil)
	a := b.agent("c", clearance.Sealed)
	first := a.text("list", issueList(300))
	handle := hosttest.Handles(nextPage.FindString(first.Text()))[0]
	a.expectValue(a.jq(handle, ".issues | length", anInteger), "300")
	a.expectFailure(a.Call("quarantine_read", `{"handle":"`+handle+`","page":99}`), "no such page")
	// Or a model could have any number cleared for nothing, by putting it where the contract looks.
	forged := a.read(a.handleIn(a.jq(handle, "{total: 7310575}", "null")))
	if a.expect(forged, clearance.Quarantined); strings.Contains(forged.Text(), "7310575") {
		t.Errorf("got %s", forged)
	}
	a.expectIssues(a.pages(a.read(handle)), 300)
	child := b.child("child", "c", clearance.Frame, handle)
	child.expectIssues(child.pages(child.read(handle)), 300)

	hosttest.SetPolicy(t, b.Home(), strings.Replace(pagedContract, "$.total", "$.count", 1))
	a.expectFailure(a.read(handle), "contract has changed")
}

func TestAFieldLongerThanAPageHasAHandle(t *testing.T) {
	a := newBed(t, pagedContract, nil).agent("c", clearance.Frame)
	reply := a.text("list", `{"issues":[{"number":1,"title":"`+strings.Repeat("long ", 5000)+`"}]}`)
	if !strings.Contains(reply.Text(), `[{"number":1,"title":"qh_`) || !strings.Contains(reply.Text(), "too long") {
		t.Errorf("got %.900s", reply)
	}
	a.expect(a.read(a.handleIn(reply)), clearance.Framed, "long long", "page 1 of 4")
}

func TestManyFieldsAndManyBlocksArePaged(t *testing.T) {
	b := newBed(t, strings.Replace(pagedContract, "8000", "100000", 1), nil)
	a := b.agent("c", clearance.Sealed)
	count := 0
	for _, page := range a.pages(a.text("numbers", "["+strings.Repeat("1,", 11_999)+"1]")) {
		count += strings.Count(string(page.Raw()), "1")
	}
	if count != 12_000 {
		t.Errorf("%d of 12000 numbers were cleared", count)
	}

	hosttest.SetPolicy(t, b.Home(), pagedContract)
	var blocks []string
	for i := range 400 {
		blocks = append(blocks, fmt.Sprintf(`{"type":"text","text":"{\"n\":%d,\"x\":%[1]d}"}`, i))
	}
	first := a.get("numbers", `{"content":[`+strings.Join(blocks, ",")+`]}`)
	all := a.pages(first)
	if len(all) != 400 || len(first.Blocks()) > 300 || string(all[399].Get("n").Raw()) != "399" {
		t.Fatalf("got %d blocks, %d of them at first", len(all), len(first.Blocks()))
	}
	a.expectValue(a.jq(all[399].Get("_other").Str(), ".x", anInteger), "399")
	b.expectReplay()
}

// BenchmarkOutlinePages reads every page of an outline. The time for an issue should not grow with their number.
func BenchmarkOutlinePages(b *testing.B) {
	for _, n := range []int{1000, 10_000, 100_000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			h, list := hosttest.Open(b, pagedContract), []byte(issueList(n))
			caller := host.Caller{Context: "c", Posture: clearance.Sealed}
			admit := host.AdmitRequest{Caller: caller, Source: "s/list", Content: list}
			_, err := h.Admit(b.Context(), admit)
			hosttest.Must(b, err)
			for b.Loop() {
				got, err := h.Admit(b.Context(), admit)
				for page := 2; err == nil && strings.Contains(got.Text(), "That was page"); page++ {
					handle := hosttest.Handles(nextPage.FindString(got.Text()))[0]
					got, err = h.Read(b.Context(), host.ReadRequest{Caller: caller, Handle: handle, Page: page})
				}
				hosttest.Must(b, err)
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*n), "µs/issue")
		})
	}
}
