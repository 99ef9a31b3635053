package hook

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"

	"quarantine.example/quarantine/clearance/rawjson"
)

// webText returns what the model would read of a web tool's output. Of a shape that is not known, that is all of it.
func (e event) webText() []byte {
	response, err := rawjson.Parse(e.Response)
	switch {
	case err != nil:
		return e.Response
	case e.Tool == webFetch && response.Get("result").Exists():
		return response.Get("result").Content()
	case e.Tool == webSearch && response.Get("results").Kind() == rawjson.Array:
		var results [][]byte
		for result := range response.Get("results").Elements() {
			if hits := result.Get("content"); hits.Exists() {
				result = hits
			}
			results = append(results, result.Content())
		}
		return bytes.Join(results, []byte("\n\n"))
	}
	return response.Content()
}

// replaced returns a web tool's output with text in place of all that a stranger
// could have written. It keeps the tool's shape, or the client would use the original.
func (e event) replaced(text string) specific {
	input, _ := rawjson.Parse(e.Input)
	response, _ := rawjson.Parse(e.Response)
	quote := func(s string) []byte { return rawjson.AppendString(nil, s) }
	number := func(name string) string {
		if v := response.Get(name); v.Kind() == rawjson.Number {
			return string(v.Raw())
		}
		return "0"
	}
	output := quote(text)
	switch {
	case response.Kind() == rawjson.String:
	case e.Tool == webFetch:
		code, _ := strconv.Atoi(number("code"))
		output = fmt.Appendf(nil, `{"bytes":%s,"code":%d,"codeText":%s,"result":%s,"durationMs":%s,"url":%s}`,
			number("bytes"), code, quote(http.StatusText(code)), output, number("durationMs"),
			quote(input.Get("url").Str()))
	default:
		output = fmt.Appendf(nil, `{"query":%s,"results":[%s],"durationSeconds":%s,"searchCount":%s}`,
			quote(input.Get("query").Str()), output, number("durationSeconds"), number("searchCount"))
	}
	return specific{Event: postToolUse, Output: output}
}
