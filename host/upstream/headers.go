package upstream

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// parseHeader splits "Name: value" and replaces each ${VAR} in the value from
// the environment. A variable that is unset or empty is an error. No error
// quotes the value, which may be a secret.
func parseHeader(spec string) (name, value string, err error) {
	name, rest, ok := strings.Cut(spec, ":")
	name = strings.TrimSpace(name)
	if !ok || !httpguts.ValidHeaderFieldName(name) {
		return "", "", errors.New("a header has no valid name; write it as 'Name: value' or 'Name: ${VARIABLE}'")
	}
	for {
		text, after, found := strings.Cut(rest, "${")
		value += text
		if !found {
			break
		}
		variable, after, closed := strings.Cut(after, "}")
		if !closed || variable == "" {
			return "", "", fmt.Errorf("header %s has a ${ that names no variable; write ${VARIABLE}", name)
		}
		// A secret read from a file often ends in a line break.
		v := strings.TrimSpace(os.Getenv(variable))
		if v == "" {
			return "", "", fmt.Errorf("header %s needs the environment variable %q, which is not set; "+
				"set it where the client starts this command", name, variable)
		}
		value += v
		rest = after
	}
	value = strings.TrimSpace(value)
	if !httpguts.ValidHeaderFieldValue(value) {
		return "", "", fmt.Errorf("header %s has a line break or control character in its value; remove it", name)
	}
	return http.CanonicalHeaderKey(name), value, nil
}

// ParseHeaders is parseHeader for a list.
func ParseHeaders(specs []string) (http.Header, error) {
	header := http.Header{}
	for _, spec := range specs {
		name, value, err := parseHeader(spec)
		if err != nil {
			return nil, err
		}
		header.Add(name, value)
	}
	return header, nil
}
