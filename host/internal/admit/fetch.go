package admit

import (
	"cmp"
	"context"
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strings"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/guests/secrets"
	"quarantine.example/quarantine/host/internal/fetch"
	"quarantine.example/quarantine/host/internal/invalid"
	"quarantine.example/quarantine/host/internal/netenv"
)

// parseFetch gets a page that the gate has let through. It is the one source of witnessed text (R2).
func (p *Pipeline) parseFetch(ctx context.Context, r Request, url string) (parsed, error) {
	a, err := p.begin(ctx, r, r.Ticket.Envelope)
	if err != nil {
		return parsed{}, err
	}
	allowed := func(origin string) bool { return slices.Contains(a.policy.AllowURLs, origin) }
	proxies := cmp.Or(r.Proxies, netenv.Proxies())
	roots, _ := netenv.Roots() // without an authority that it lacks, the certificate is reported
	page, err := fetch.Get(ctx, url, fetch.Options{Allow: allowed, Proxies: *proxies, Roots: roots})
	if err != nil {
		return parsed{}, invalid.Because(err)
	}
	args, err := conversionArgs(page)
	if err != nil {
		return parsed{}, err
	}
	a.origin, a.taint = clearance.Witnessed, clearance.Untrusted
	a.inherit()
	result := a.parseText(clearance.NewText(page.Body))
	result.kind, result.pipeline = fetchedPage, []guestCall{{"html", args}}
	if page.Status >= http.StatusBadRequest {
		result.isError = true
		result.notices = append(result.notices,
			words.Of("The site answered with HTTP status %s. %s.", words.Number(page.Status),
				retryAfterStatus(page.Status)))
	}
	return result, nil
}

// conversionArgs returns the arguments of the html guest. They go into the log,
// so they hold no secret, and little of the page's Content-Type, which is a stranger's.
func conversionArgs(page fetch.Page) (string, error) {
	kind, params, _ := mime.ParseMediaType(page.ContentType)
	markup := kind == "" || kind == "text/html" || kind == "application/xhtml+xml"
	text := strings.HasPrefix(kind, "text/") || strings.HasSuffix(kind, "json") || strings.HasSuffix(kind, "xml")
	if !markup && !text {
		return "", invalid.Because(words.Of("the page is not HTML or text; fetch another"))
	}
	contentType := "text/plain"
	if markup {
		contentType = "text/html"
	}
	if charset := params["charset"]; charset != "" {
		contentType += "; charset=" + clearance.SafeName(charset)
	}
	base := rawjson.AppendString(nil, secrets.Mask([]byte(page.URL), false))
	return fmt.Sprintf(`{"charset":%q,"base":%s,"plain":%t}`, contentType, base, !markup), nil
}
