package clearance_test

import (
	"crypto/ed25519"
	"encoding/json"
	"strings"
	"testing"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
)

const (
	signedParams = `{"name":"now","arguments":{"zone":"UTC"}}`
	signedResult = `{"content":[{"type":"text","text":"<é> 12:00"}],"structuredContent":{"big":9007199254740993,` +
		`"half":0.5}}`
)

// labelCase is a label, and what its receiver holds it against.
type labelCase struct{ label, nonce, method, params, result string }

var labelKey = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))

func (c labelCase) challenge() clearance.Challenge {
	params, _ := rawjson.Parse([]byte(c.params))
	return clearance.NewChallenge(c.nonce, c.method, params)
}

func (c labelCase) signed(l clearance.Label, key ed25519.PrivateKey) labelCase {
	result, _ := rawjson.Parse([]byte(c.result))
	data, _ := l.Sign(key, c.challenge(), result)
	c.label = string(data)
	return c
}

func (c labelCase) confirm() *clearance.Label {
	result, _ := rawjson.Parse([]byte(c.result))
	return clearance.Confirm(
		[]byte(c.label),
		[]clearance.PublicKey{clearance.PublicKeyOf(labelKey)},
		c.challenge(),
		result,
	)
}

func genuineLabel(l clearance.Label) labelCase {
	return labelCase{nonce: "c_1", method: "tools/call", params: signedParams, result: signedResult}.signed(l, labelKey)
}

func TestALabelSurvivesReserialization(t *testing.T) {
	c := genuineLabel(clearance.Label{Taint: clearance.Trusted, Private: true})
	c.params = `{ "arguments": {"zone": "\u0055TC"}, "_meta": {"added": 1}, "name": "now" }`
	c.result = `{"resultType":"complete","isError":false,"_meta":{"x":1},"structuredContent":{"half":5e-1,` +
		`"big":9007199254740993},
		"content":[{"text":"\u003c\u00e9\u003e 12:00","type":"text"}]}`
	if l := c.confirm(); l == nil || l.Taint != clearance.Trusted || !l.Private {
		t.Errorf("got %+v", l)
	}
}

func TestR6AForgedMovedOrReplayedLabelIsNotConfirmed(t *testing.T) {
	trusted, first := clearance.Label{Taint: clearance.Trusted}, clearance.PublicKey{7}
	stranger := ed25519.NewKeyFromSeed([]byte(strings.Repeat("s", ed25519.SeedSize)))
	edited := func(l clearance.Label, from, to string) string {
		return strings.Replace(genuineLabel(l).label, from, to, 1)
	}
	for name, change := range map[string]func(*labelCase){
		"another key": func(c *labelCase) { *c = c.signed(trusted, stranger) },
		"another key under our name": func(c *labelCase) {
			c.label = strings.Replace(c.signed(trusted, stranger).label, clearance.PublicKeyOf(stranger).String(),
				clearance.PublicKeyOf(labelKey).String(), 1)
		},
		"taint lowered": func(c *labelCase) {
			c.label = edited(clearance.Label{Taint: clearance.Untrusted}, "untrusted", "trusted")
		},
		"privacy dropped": func(c *labelCase) {
			c.label = edited(clearance.Label{Taint: clearance.Trusted, Private: true}, `"private":true,`, "")
		},
		"first dropped": func(c *labelCase) {
			c.label = edited(clearance.Label{Taint: clearance.Trusted, First: &first}, `"first":"`+first.String()+`",`,
				"")
		},
		"no such taint":   func(c *labelCase) { *c = c.signed(clearance.Label{Taint: clearance.Bounded}, labelKey) },
		"other text":      func(c *labelCase) { c.result = strings.Replace(c.result, "12:00", "13:00", 1) },
		"rounded integer": func(c *labelCase) { c.result = strings.Replace(c.result, "993", "992", 1) },
		"member added":    func(c *labelCase) { c.result = `{"Content":[],` + c.result[1:] },
		"made an error":   func(c *labelCase) { c.result = `{"isError":true,` + c.result[1:] },
		"made a question": func(c *labelCase) { c.result = `{"resultType":"input_required",` + c.result[1:] },
		"another call":    func(c *labelCase) { c.nonce = "c_2" },
		"no nonce":        func(c *labelCase) { c.nonce = ""; *c = c.signed(trusted, labelKey) },
		"other arguments": func(c *labelCase) { c.params = strings.Replace(c.params, "UTC", "CET", 1) },
		"another method":  func(c *labelCase) { c.method = "prompts/get" },
	} {
		c := genuineLabel(trusted)
		if change(&c); c.confirm() != nil {
			t.Errorf("%s: it was confirmed", name)
		}
	}
}

// FuzzLabel wants whatever is confirmed to say what was signed, of the text that was signed.
func FuzzLabel(f *testing.F) {
	genuine := genuineLabel(clearance.Label{Taint: clearance.Untrusted, Private: true})
	f.Add(genuine.label, genuine.result, genuine.nonce)
	f.Add(strings.Replace(genuine.label, "untrusted", "trusted", 1), genuine.result, genuine.nonce)
	f.Add(`{"taint":"trusted","key":null,"signature":""}`, `[]`, "")
	f.Fuzz(func(t *testing.T, label, result, nonce string) {
		l := labelCase{label, nonce, genuine.method, genuine.params, result}.confirm()
		if l == nil {
			return
		}
		var got struct{ Content []struct{ Text string } }
		if err := json.Unmarshal([]byte(result), &got); err != nil || len(got.Content) != 1 ||
			got.Content[0].Text != "<é> 12:00" ||
			l.Taint != clearance.Untrusted || !l.Private || l.First != nil || nonce != genuine.nonce {
			t.Errorf("%+v was confirmed for %s", l, result)
		}
	})
}
