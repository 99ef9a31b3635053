package bench

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"

	"quarantine.example/quarantine/host/hosttest"
)

// stamp is where the server writes a new number into each result.
const stamp = "STAMPSTAMP00"

// A shape is one kind of exchange.
type shape struct {
	result    string
	arguments string
	listing   bool
}

func (s shape) request() (method, params string) {
	if s.listing {
		return "tools/list", "{}"
	}
	if s.arguments == "" {
		s.arguments = `{"query":"is:open label:bug","page":1}`
	}
	return "tools/call", `{"name":"get","arguments":` + s.arguments + `}`
}

var shapes = map[string]func(size int) shape{
	"json": func(size int) shape { return shape{result: hosttest.TextResult(records(size, ""))} },
	"cjk": func(size int) shape {
		return shape{
			result: hosttest.TextResult(prose(size, "", "。\n", "文字列 は 、 の を 処理 する 場合 データ 한국어 設定 ファイル 读取 结果 です")),
		}
	},
	"arabic": func(size int) shape {
		return shape{
			result: hosttest.TextResult(
				prose(size, " ", ".\n", "في من على الملف البيانات قراءة النتيجة مشروع هذا التي إلى المستخدم"),
			),
		}
	},
	"escapes": func(size int) shape { // JSON inside JSON inside the message
		return shape{result: hosttest.TextResult(`{"body":` + hosttest.Quote(records(size*3/4, "\n\t")) + `}`)}
	},
	"blocks": func(size int) shape {
		return shape{result: hosttest.TextResult(strings.SplitAfterN(prose(size, " ", ".\n", english), "\n", 1000)...)}
	},
	"structured": func(size int) shape {
		data := records(size/2, "")
		return shape{result: strings.TrimSuffix(hosttest.TextResult(data), "}") + `,"structuredContent":` + data + "}"}
	},
	"image": func(size int) shape {
		pixels := make([]byte, size*3/4)
		_, _ = rand.NewChaCha8([32]byte{}).Read(pixels)
		return shape{
			result: `{"content":[{"type":"image","mimeType":"image/png","data":"` + stamp +
				base64.StdEncoding.EncodeToString(pixels) + `"}]}`,
		}
	},
	"listing": func(int) shape {
		tools := make([]string, 500)
		for i := range tools {
			tools[i] = fmt.Sprintf(
				`{"name":"tool_%d","description":%s,"inputSchema":{"type":"object",`+
					`"properties":{"path":{"type":"string","description":"Where to look"},`+
					`"limit":{"type":"integer","minimum":1}},"required":["path"]},"annotations":{"readOnlyHint":true}}`,
				i, hosttest.Quote(prose(200, " ", ". ", english)[len(stamp):]),
			)
		}
		return shape{result: `{"tools":[` + strings.Join(tools, ",") + `]}`, listing: true}
	},
	"arguments": func(size int) shape {
		return shape{
			result:    hosttest.TextResult("Saved " + stamp),
			arguments: `{"path":"notes.md","content":` + hosttest.Quote(prose(size, " ", ".\n", english)) + `}`,
		}
	},
}

const english = "the a of to and when export table fails build request error user file open should after empty " +
	"version update cache"

func sentence(random *rand.Rand, words []string, space string, n int) string {
	chosen := make([]string, n)
	for i := range chosen {
		chosen[i] = words[random.IntN(len(words))]
	}
	return strings.Join(chosen, space)
}

func prose(size int, space, end, vocabulary string) string {
	random, words := rand.New(rand.NewPCG(1, 2)), strings.Fields(vocabulary)
	var text strings.Builder
	for text.WriteString(stamp); text.Len() < size; {
		text.WriteString(sentence(random, words, space, 10+random.IntN(14)) + end)
	}
	return text.String()
}

// records is like an issue tracker's listing: short strings, numbers, dates and addresses.
func records(size int, space string) string {
	random, words := rand.New(rand.NewPCG(3, 4)), strings.Fields(english)
	var text strings.Builder
	text.WriteString(`{"request":"` + stamp + `","items":[`)
	for n := 1; n == 1 || text.Len()+250 < size; n++ {
		if n > 1 {
			text.WriteString(",")
		}
		fmt.Fprintf(&text,
			strings.ReplaceAll(
				`{ "id":%d, "number":%d, "state":"open", "locked":false, `+
					`"url":"https://tracker.example/api/issues/%[2]d", `+
					`"user":{ "login":"user%[3]d", "id":%[3]d, "url":"https://tracker.example/users/%[3]d"}, `+
					`"created_at":"2026-11-%02[4]dT09:12:00Z", "comments":%[4]d, "title":"%s", "body":"%s"}`,
				" ", space,
			),
			random.Int64(), n, random.IntN(9999), 1+random.IntN(28), sentence(random, words, " ", 7),
			sentence(random, words, " ", 30))
	}
	return text.String() + "]}"
}
