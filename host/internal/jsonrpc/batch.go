package jsonrpc

import "github.com/go-json-experiment/json/jsontext"

// WellFormed checks structure alone. gjson's own check has no bound on depth, so a long run of brackets overflows it.
func WellFormed(data []byte) bool {
	return jsontext.Value(data).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// Split returns the messages of a batch, or else data itself.
func Split(data []byte) (messages [][]byte, batch bool) {
	if all := View(data); all.IsArray() && WellFormed(data) {
		for _, message := range all.ForEach {
			messages = append(messages, []byte(message.Raw))
		}
	}
	if messages == nil {
		return [][]byte{data}, false
	}
	return messages, true
}

// ReadEach reads each message of a batch, or else of data itself. They all point into data.
func ReadEach(data []byte) (routes []*Route) {
	all := View(data)
	if !all.IsArray() {
		return []*Route{read(all)}
	}
	for _, message := range all.ForEach {
		routes = append(routes, read(message))
	}
	return routes
}
