package jsonrpc

import (
	"math"
	"strconv"
	"strings"

	"quarantine.example/quarantine/clearance/rawjson"
)

// Key is the same for every spelling of one id, which is given as JSON. It is "" for what is no id.
func Key(id string) string {
	switch {
	case strings.HasPrefix(id, `"`):
		return `"` + string(rawjson.Unquote([]byte(id)))
	case id == "" || !strings.Contains("-0123456789", id[:1]):
		return ""
	case strings.ContainsAny(id, ".eE"):
		// Past 2^53, two different ids could round to one number.
		if n, err := strconv.ParseFloat(id, 64); err == nil && math.Abs(n) < 1<<53 {
			return strconv.FormatFloat(n, 'f', -1, 64)
		}
	}
	return strings.Clone(id)
}

// UsableID returns id if it is one, and can be written into a message. Otherwise it returns "".
func UsableID(id string) string {
	if _, err := rawjson.Parse([]byte(id)); err != nil || Key(id) == "" {
		return ""
	}
	return strings.Clone(id)
}
