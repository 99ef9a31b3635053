package secrets

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"quarantine.example/quarantine/guests/corpustest"
	st "quarantine.example/quarantine/guests/secrets/secrettest"
)

func found(text string, isJSON bool) (secrets []string) {
	for _, f := range Find([]byte(text), isJSON) {
		secrets = append(secrets, text[f.From:f.To])
	}
	return secrets
}

// fill replaces each "{a36}" in a template with 36 random characters of the alphabet that its letter names.
func fill(template string) string {
	alphabets := map[byte]string{
		'a': st.Alphanumeric, 'h': st.Hex, 'd': st.Digits, 's': st.Small + st.Digits, 'C': st.Capitals + "234567",
		'u': st.Alphanumeric + "_-", 'b': st.Alphanumeric + "+/", 'l': st.Small + st.Capitals, 'Q': "QPZRY9X8GF2TVDW0",
	}
	before, rest, ok := strings.Cut(template, "{")
	if !ok {
		return template
	}
	slot, after, _ := strings.Cut(rest, "}")
	n, _ := strconv.Atoi(slot[1:])
	return before + st.Random(template, alphabets[slot[0]], n) + fill(after)
}

// vendors is written apart from the generated table, so that it checks the generator too.
var vendors = map[string]string{
	"1password": "ops_eyJ{a300}", "adobe": "p8e-{a32}", "age": "AGE-SECRET-KEY-1{Q58}", "alibaba": "LTAI{a20}",
	"anthropic": "sk-ant-api03-{u93}AA", "apify": "apify_api_{a36}", "artifactory": "AKCp{a69}",
	"atlassian": "ATATT3xFfGF0{u171}={C8}", "aws": "AKIA{C16}", "bitbucket": "BBDC-{b44}", "buildkite": "bkua_{h40}",
	"cerebras": "csk-{s48}", "circleci": "CCIPAT_{a22}_{h40}", "cloudflare": "cfut_{a40}{h8}",
	"databricks": "dapi{h32}", "deno": "ddp_{a36}", "digitalocean": "dop_v1_{h64}", "dockerhub": "dckr_pat_{u27}",
	"doppler": "dp.pt.{a43}", "dynatrace": "dt0c01.{C24}.{C64}", "elastic": "essu_{a90}==", "figma": "figd_{u40}",
	"flyio": "fm2_{b400}=", "gcp": "AIza{u35}", "github": "github_pat_{a22}_{a59}", "gitlab": "glpat-{u20}",
	"google": "GOCSPX-{u28}", "grafana": "glsa_{a32}_{h8}", "groq": "gsk_{a52}", "heroku": "HRKU-AA{u58}",
	"huggingface": "hf_{l34}", "langchain": "lsv2_pt_{h32}_{h10}", "linear": "lin_api_{a40}",
	"mongodb": "mdb_sa_sk_{u40}", "neon": "napi_{s64}", "notion": "ntn_{d11}{a35}", "npm": "npm_{a36}",
	"nvidia": "nvapi-{u64}", "openai": "sk-proj-{u74}T3BlbkFJ{u74}", "openrouter": "sk-or-v1-{h64}",
	"perplexity": "pplx-{a48}", "pinecone": "pcsk_{a6}_{a63}", "planetscale": "pscale_pw_{u43}",
	"posthog": "phx_{a43}", "postman": "PMAK-{h24}-{h34}", "pulumi": "pul-{h40}", "pypi": "pypi-AgEIcHlwaS5vcmc{u150}",
	"render": "rnd_{a28}", "replicate": "r8_{a37}", "rubygems": "rubygems_{h48}", "sendgrid": "SG.{u22}.{u43}",
	"sentry": "sntryu_{h64}", "shopify": "shpat_{h32}", "slack": "xoxb-{d12}-{d13}-{a24}",
	"sourcegraph": "sgp_{h16}_{h40}", "square": "sq0atp-{u22}", "stripe": "sk_live_{a99}", "supabase": "sbp_{h40}",
	"tailscale": "tskey-auth-{a12}-{a32}", "togetherai": "tgp_v1_{u43}", "twilio": "SK{h32}", "vault": "hvs.{u95}",
	"vercel": "vcp_{a56}", "weights": "wandb_v1_{a77}", "xai": "xai-{a80}",
}

func TestEachVendorIsFoundWhole(t *testing.T) {
	for vendor, template := range vendors {
		token := fill(template)
		all := Find([]byte("KEY="+token+"\n"), false)
		if len(all) != 1 || all[0].From != 4 || all[0].To != 4+len(token) || !strings.HasPrefix(all[0].Kind, vendor) {
			t.Errorf("%s: found %v in a token of %d bytes", vendor, all, len(token))
		}
	}
}

func TestAVendorsOtherShapesAreFoundWhole(t *testing.T) {
	for _, template := range []string{
		"bedrock-api-key-YmVkcm9j{b1500}=", "ya29.c.c0{u1015}", "1//0g{u98}", "fm2_{b1300}==", "fm1r_{b400}",
		"fo1_{u43}", "HRKU-{h8}-{h4}-{h4}-{h4}-{h12}", "sk-{a20}T3BlbkFJ{a20}", "sk-None-{a20}T3BlbkFJ{a20}",
		"ghs_{d7}_eyJ{u33}.eyJ{u300}.{u86}", "glrt-{u51}.01.{s9}", "glft-{u20}", "ATBB{a24}0A1B2C3D",
		"ATCTT3xFfGN0{u171}={C8}", "pypi-AgENdGVzdC5weXBpLm9yZw{u170}", "CCIPRJ_{a22}_{h40}", "pscale_pw_{u43}",
		"xoxe.xoxp-1-{a164}", "whsec_{b43}=", "SG.{u22}.{u43}", "secret_{a43}", "lin_oauth_{h64}",
		"glc_eyJvIjoi{b180}==", "hvs.{a24}", "hvb.AAAA{u400}", "ops_eyJ{u630}", "dp.st.prd_aws.{a43}", "dp.sa.{a43}",
		"nfp_{a36}", "atlasv1.{a67}", "pat{a14}.{h64}", "pat-na1-{h8}-{h4}-{h4}-{h4}-{h12}",
		"discord.com/api/webhooks/{d19}/{u68}", "sl.u.AF{u1300}", "AstraCS:{a24}:{h64}",
	} {
		token := fill(template)
		for _, around := range []string{"KEY=%s\nB=2", "https://x:%s@example.com/", "It is %s. Keep it."} {
			if got := found(fmt.Sprintf(around, token), false); !slices.Equal(got, []string{token}) {
				t.Errorf("%s in %q: found %q", template, around, got)
			}
		}
	}
}

func TestEachFormatsShortestTokenIsFoundAtEveryOffset(t *testing.T) {
	for _, f := range formats {
		token := f.prefix
		for _, r := range f.body {
			var alphabet []byte
			for c := range byte(128) {
				if r.class.has(c) {
					alphabet = append(alphabet, c)
				}
			}
			token += st.Random(token, string(alphabet), r.least)
		}
		for offset := range 2 * stride {
			for _, after := range []string{"", " and more"} {
				if got := found(strings.Repeat(" ", offset)+token+after, false); !slices.Equal(got, []string{token}) {
					t.Fatalf("%s (%s) at %d: found %q", f.kind, f.prefix, offset, got)
				}
			}
		}
	}
}

func TestTokensAreFoundInTheirSurroundings(t *testing.T) {
	for _, around := range []string{
		`{"log":"line\n%s\n"}`, `{"body":"{\"token\":\"%s\"}"}`, `"{\"a\":\"x\\n%s\\n\"}"`, `\t%s`, `\u201c%s\u201d`,
		"https://x:%s@example.com/", "https://example.com/?key=%s&page=2", "next=%%2F%%3Fkey%%3D%s%%26", "a%%253D%s",
		"A=1\r\nKEY=%s\r\nB=2", "\ufeff%s", "密钥%s。", "\x1b[1;31m%s\x1b[0m", "(%s).", "`%s`,", "<key>%s</key>",
		"KEY_%s",
	} {
		for _, token := range []string{st.GitHub("a"), st.AWS("a"), fill("npm_{a36}"), fill("sk-ant-api03-{u93}AA")} {
			if got := found(fmt.Sprintf(around, token), false); !slices.Equal(got, []string{token}) {
				t.Errorf("in %q: found %q", around, got)
			}
		}
	}
}

func TestEscapesInsideATokenDoNotHideIt(t *testing.T) {
	token := st.AWS("a")
	var spellings []string
	for i := range token {
		spellings = append(spellings, fmt.Sprintf(`%s\u%04x%s`, token[:i], token[i], token[i+1:]))
	}
	webhook := fill("hooks.slack.com/services/T{C10}/B{C10}/{a24}")
	spellings = append(spellings, strings.ReplaceAll(webhook, "/", `\/`), strings.ReplaceAll(webhook, "/", `\\\/`))
	for _, spelling := range spellings {
		for offset := range stride {
			got := found(strings.Repeat(" ", offset)+`"`+spelling+`"`, true)
			if !slices.Equal(got, []string{spelling}) {
				t.Fatalf("%s: found %q", spelling, got)
			}
		}
	}
	if got := found(fill(`"\npm_{a36}"`), true); got != nil {
		t.Errorf("the letter of an escape starts %q", got)
	}
}

func TestLookAlikesAreNoSecrets(t *testing.T) {
	header, footer := "-----BEGIN PRIVATE KEY-----", "-----END PRIVATE KEY-----"
	for _, text := range []string{
		"AKIA" + "IOSFODNN7EXAMPLE", "ghp_" + strings.Repeat("x", 36), "ghp_" + strings.Repeat("0", 36),
		"ghp_" + st.Small + st.Digits, "gho_" + "16C7e42F292c6912E7710c838347Ae178B4a",
		"sk_test_" + "4eC39HqLyjWDarjtT1zdp7dc", "glpat-" + "your-token-goes-here", fill("ghp_{a20}"),
		"https://hooks.slack.com/services/" + "T00000000/B00000000/" + strings.Repeat("X", 24),
		"ghp_" + "PersonalAccessToken01245678900000000", footer, st.Random("a", st.Alphanumeric, 59) + "\n" + footer,
		fill("PASSWORD={a40}"), fill("api_key = '{h32}'"), fill("sha512-{b86}=="), fill("{a5}AKIA{C16}"),
		fill("AKIA{C17}"), fill("TASK{h32}"), strings.Repeat("ATATTGCCA", 30), "npm_config_registry_with_a_long_name",
		header, header + "\n...\n" + footer, header + "\n" + strings.Repeat("X", 64) + "\n" + footer,
		`if line == "` + header + `" { return parsePrivateKey(rest) } // up to ` + footer,
		strings.ReplaceAll(st.PrivateKey("a"), "RSA PRIVATE KEY", "CERTIFICATE"),
		strings.ReplaceAll(st.PrivateKey("a"), "PRIVATE", "PUBLIC"),
	} {
		if got := found(text+"\n", false); got != nil {
			t.Errorf("found %q in %q", got, text)
		}
	}
}

func TestNoToolOutputIsTakenForASecret(t *testing.T) {
	for path, data := range corpustest.Read(t, "*/*") {
		for _, f := range Find(data, false) {
			t.Errorf("%s: %s at %d", path, f.Kind, f.From)
		}
	}
}

func TestAPlainKeyIsOneSecret(t *testing.T) {
	key := st.PrivateKey("a")
	short := strings.ReplaceAll(key, "RSA ", "")
	for offset := range stride {
		for text, isJSON := range map[string]bool{
			key: false, short: false, strings.ReplaceAll(key, "\n", "\r\n"): false,
			strings.ReplaceAll(key, "\n", `\n`): true,
		} {
			got := found(strings.Repeat(" ", offset)+text+"\n"+text, isJSON)
			if !slices.Equal(got, []string{text, text}) {
				t.Fatalf("at %d: found %q", offset, got)
			}
		}
	}
}

func TestAnyOtherKeyIsFoundLineByLine(t *testing.T) {
	lines := strings.Split(st.PrivateKey("a"), "\n")
	body := lines[1 : len(lines)-1]
	for _, line := range []string{
		`%[2]s\n`, `%[2]s\\r\\n`, "%6d\t%s\n", "%6d→%s\n", `%d\t%s\n`, "    %[2]s\n", "+%[2]s\n", "-%[2]s\n",
		"\"%[2]s\\n\",\n", "%[2]s ", "> %[2]s\r\n",
	} {
		var text string
		for i := range lines {
			text += fmt.Sprintf(line, 997+i, lines[i])
		}
		if got := found(text, false); !slices.Equal(got, body) {
			t.Errorf("as %q: found %q", line, got)
		}
	}
	if got := found(strings.Join(lines[:4], "\n"), false); !slices.Equal(got, body[:3]) {
		t.Errorf("in a key that is cut off: found %q", got)
	}
	fields := fill("Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,{h32}\n")
	encrypted := slices.Insert(slices.Clone(lines), 1, fields)
	if got := found(strings.Join(encrypted, "\n"), false); !slices.Equal(got, body) {
		t.Errorf("in an encrypted key: found %q", got)
	}
}

func TestTheEndOfAKeyIsFoundWithoutItsStart(t *testing.T) {
	key := st.PrivateKey("a")
	lines := strings.Split(key, "\n")
	tail := lines[len(lines)-4:]
	certificate := strings.ReplaceAll(key, "RSA PRIVATE KEY", "CERTIFICATE")
	diff := "Index: .env\n" + strings.Repeat("=", 67) + "\n--- .env\n+++ .env\n@@ -5,5 +5,5 @@\n "
	for _, before := range []string{"", diff, certificate + "\n", strings.Repeat("text ", longestKey)} {
		for _, lineBreak := range []string{"\n", "\r\n ", `\n `} {
			got := found(before+strings.Join(tail, lineBreak)+"\n-A=0\n+A=1", false)
			if !slices.Equal(got, tail[:3]) {
				t.Errorf("after %.20q, with %q: found %q", before, lineBreak, got)
			}
		}
	}
}

func TestATokenAfterAKeyThatIsCutOffIsFoundWhole(t *testing.T) {
	lines := strings.Split(st.PrivateKey("a"), "\n")[:3]
	tokens := []string{st.GitHub("a"), fill("sk-proj-{a20}_{a60}-{a30}")}
	got := found(strings.Join(lines, "\n")+"\n@@ -40,2 +40,2 @@\nA="+tokens[0]+"\nB="+tokens[1], false)
	if !slices.Equal(got, append(lines[1:], tokens...)) {
		t.Errorf("found %q", got)
	}
}

func TestTheGuestListsAndHides(t *testing.T) {
	input := []byte("A=" + st.GitHub("a") + "\nB=" + st.AWS("a"))
	list, err := Run(input, []byte("{}"))
	if string(list) != "2-42 github-pat\n45-65 aws-access-token\n" || err != nil {
		t.Fatalf("%q, %v", list, err)
	}
	hidden, err := Run(input, []byte(HideArgs([]Replacement{{2, 42, "one"}, {45, 65, "two"}})))
	if string(hidden) != "A=one\nB=two" || err != nil {
		t.Errorf("%q, %v", hidden, err)
	}
	for _, places := range []string{"2-99 a", "5-9 a 2-4 b", "2-4", "4-4 a", "-1-3 a", "x y"} {
		if _, err := Run(input, []byte(`{"hide":"`+places+`"}`)); err == nil {
			t.Errorf("%q was accepted", places)
		}
	}
}

func FuzzFindingsLieInOrder(f *testing.F) {
	f.Add(st.PrivateKey("a")+`\n`+st.GitHub("a")+`\u0041`+st.AWS("a"), true)
	f.Fuzz(func(t *testing.T, text string, isJSON bool) {
		list, _ := Run([]byte(text), fmt.Appendf(nil, `{"json":%t}`, isJSON))
		if _, err := ParseFindings(list, len(text)); err != nil {
			t.Fatalf("%q", list)
		}
	})
}
