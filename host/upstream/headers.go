package upstream

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"golang.org/x/net/http/httpguts"

	"quarantine.example/quarantine/clearance"
)

// parseHeader splits "Name: value" and replaces each ${VAR} in the value by
// getenv. A variable that is unset or empty is an error. No error
// quotes the value, which may be a secret.
func parseHeader(spec string, getenv func(string) string) (name, value string, err error) {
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
		v := strings.TrimSpace(getenv(variable))
		if v == "" && variable == UserVariable {
			return "", "", fmt.Errorf("header %s needs the caller's user; send the header Quarantine-User", name)
		} else if v == "" {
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

// The variables that tell a server whose connection it has.
const (
	PrincipalVariable = "QUARANTINE_PRINCIPAL"
	UserVariable      = "QUARANTINE_USER"
)

// parseHeaders is parseHeader for a list, in this process's environment and for one account.
func parseHeaders(specs []string, a clearance.Account) (http.Header, error) {
	getenv := func(variable string) string {
		switch variable {
		case PrincipalVariable:
			return a.PrincipalName()
		case UserVariable:
			return a.User
		}
		return os.Getenv(variable)
	}
	header := http.Header{}
	for _, spec := range specs {
		name, value, err := parseHeader(spec, getenv)
		if err != nil {
			return nil, err
		}
		header.Add(name, value)
	}
	return header, nil
}
