package setup

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"quarantine.example/quarantine/clearance"
)

const headerPrefix = "QUARANTINE_HEADER_"

// signInKeys are the settings that wrap takes over. Codex refuses them beside a command.
var signInKeys = []string{"oauth", "auth", "authProviderType"}

// A remote is what wrap needs to know of a server that has a URL.
type remote struct {
	url      string
	sse      bool
	clientID string
}

func urlKey(entry *value) string {
	for _, key := range []string{"httpUrl", "url"} {
		if entry.get(key) != nil {
			return key
		}
	}
	return ""
}

func headersKey(c client) string {
	if c == codex {
		return "http_headers"
	}
	return "headers"
}

func readRemote(e *value, c client) (remote, error) {
	key := urlKey(e)
	rm := remote{url: e.get(key).str()}
	address, _, _ := strings.Cut(strings.ToLower(rm.url), "?")
	address = strings.TrimSuffix(address, "/")
	if !strings.HasPrefix(address, "http://") && !strings.HasPrefix(address, "https://") &&
		!strings.HasPrefix(address, "$") {
		return rm, errors.New("its URL is not http or https")
	}
	switch strings.ToLower(cmp.Or(e.get("type").str(), e.get("transport").str())) {
	case "sse":
		rm.sse = true
	case "http", "streamable-http", "streamablehttp", "streamable_http":
		// VS Code falls back to SSE by itself.
		rm.sse = c == vsCode && strings.HasSuffix(address, "/sse")
	case "":
		looksLikeSSE := strings.HasSuffix(address, "/sse") || c == gemini && !strings.HasSuffix(address, "/mcp")
		rm.sse = key == "url" && c != codex && looksLikeSSE
	default:
		return rm, errors.New("its transport is neither HTTP nor SSE")
	}
	unsupported := func(key string) error { return fmt.Errorf("wrap has no equivalent of its %q setting", key) }
	for _, key := range []string{
		"headersHelper", "http_headers_helper", "bearer_token", "scopes",
		"oauth_resource", "targetAudience", "targetServiceAccount", "args",
	} {
		if e.get(key).isSet() {
			return rm, unsupported(key)
		}
	}
	if key == "httpUrl" && e.get("url") != nil {
		return rm, errors.New("it has two URLs; remove one")
	}
	for _, key := range signInKeys {
		v := e.get(key)
		if v.isSet() && !v.is(table) && v.str() != "dynamic_discovery" && v.str() != "oauth" {
			return rm, unsupported(key)
		}
		for _, name := range v.names() {
			switch name {
			case "clientId", "client_id", "CLIENT_ID":
				rm.clientID = v.get(name).str()
			case "enabled":
			default:
				return rm, unsupported(key + "." + name)
			}
		}
	}
	for _, key := range []string{headersKey(c), "env_http_headers"} {
		headers := e.get(key)
		badName := strings.ContainsAny(strings.Join(headers.names(), ""), ":$= ")
		if !headers.holdsText(table) || headers.repeats() || badName {
			return rm, fmt.Errorf("its %q is not a table of header names and strings", key)
		}
	}
	return rm, nil
}

// wrapRemote turns the entry into a command. Header values move to env, where
// the client still expands its variables and other users cannot see them.
func (r *rewriter) wrapRemote(s server, args []string) error {
	e := s.entry
	rm, err := readRemote(e, r.Client)
	if err != nil {
		return err
	}
	args = append(args, "--url", rm.url)
	if rm.sse {
		args = append(args, "--transport", "sse")
	}
	if rm.clientID != "" {
		args = append(args, "--oauth-client-id", rm.clientID)
	}

	headers := headersKey(r.Client)
	inPlace := e.get("env") == nil && e.get(headers).is(table)
	taken := slices.Concat(e.get("env").names(), e.get(headers).names())
	for _, name := range e.get(headers).names() {
		suffix := strings.NewReplacer("-", "_", ".", "_").Replace(clearance.SafeName(name))
		variable := headerPrefix + strings.ToUpper(suffix)
		for slices.Contains(taken, variable) {
			variable += "_"
		}
		taken = append(taken, variable)
		args = append(args, "--header-env", name+"="+variable)
		if inPlace {
			r.rename(s.at.to(headers, name), variable)
		} else {
			r.set(s.at.to("env", variable), e.get(headers, name), "")
		}
	}
	if inPlace {
		r.rename(s.at.to(headers), "env")
	}

	// Codex names variables of its own environment instead of expanding references.
	var forward []string
	for _, name := range e.get("env_http_headers").names() {
		variable := e.get("env_http_headers", name).str()
		args = append(args, "--header-env", name+"="+variable)
		forward = append(forward, variable)
	}
	if variable := e.get("bearer_token_env_var").str(); variable != "" {
		args = append(args, "--header", "Authorization: Bearer ${"+variable+"}")
		forward = append(forward, variable)
	}

	if e.get("type") != nil {
		r.set(s.at.to("type"), str("stdio"), "")
	}
	r.rename(s.at.to(urlKey(e)), "command")
	r.set(s.at.to("command"), str(r.binary), "")
	r.set(s.at.to("args"), strs(args...), "command")
	r.passEnvironment(s, forward)
	for _, key := range append([]string{headers, "env_http_headers", "bearer_token_env_var"}, signInKeys...) {
		r.remove(s.at.to(key))
	}
	return nil
}

// flagValues gives every value of a flag in wrap's arguments.
func flagValues(args []string, flag string) (values []string) {
	for i := 4; i+1 < len(args) && args[i] != "--"; i++ {
		if args[i] == flag {
			values = append(values, args[i+1])
		}
	}
	return values
}

// unwrapRemote is the inverse of wrapRemote. It takes values from the entry as
// it is now, and their spelling from the entry as it was. It reports whether
// env as a whole became the headers again, and which variables held headers.
func (r *rewriter) unwrapRemote(s server, was *value) (moved bool, variables map[string]bool, ok bool) {
	args, env := s.args(), s.entry.get("env")
	urls := flagValues(args, "--url")
	if len(urls) != 1 {
		return false, nil, false
	}
	variables = map[string]bool{}
	literal := newTable()
	forwarded := newTable()
	bearer := ""
	for _, header := range flagValues(args, "--header-env") {
		name, variable, _ := strings.Cut(header, "=")
		switch {
		case env.get(variable) != nil:
			literal.with(name, str(variable))
		case variable != "" && r.Client == codex:
			forwarded.with(name, str(variable))
		default:
			return false, nil, false
		}
		variables[variable] = true
	}
	for _, header := range flagValues(args, "--header") {
		variable, opened := strings.CutPrefix(header, "Authorization: Bearer ${")
		variable, closed := strings.CutSuffix(variable, "}")
		if !opened || !closed || r.Client != codex {
			return false, nil, false
		}
		bearer = variable
		variables[variable] = true
	}

	headers := headersKey(r.Client)
	moved = env != nil && was.get("env") == nil && len(env.names()) == len(literal.keys)
	for _, name := range literal.keys {
		variable := literal.get(name).str()
		if moved {
			r.rename(s.at.to("env", variable), name)
		} else {
			r.set(s.at.to(headers, name), env.get(variable), "")
		}
	}
	if moved {
		r.rename(s.at.to("env"), headers)
	}
	if len(forwarded.keys) > 0 {
		r.set(s.at.to("env_http_headers"), forwarded, "args")
	}
	if bearer != "" {
		r.set(s.at.to("bearer_token_env_var"), str(bearer), "args")
	}

	old, _ := readRemote(was, r.Client)
	switch id := cmp.Or(flagValues(args, "--oauth-client-id")...); {
	case id == old.clientID:
		for _, key := range signInKeys {
			if was.get(key) != nil {
				r.set(s.at.to(key), was.get(key), "")
			}
		}
	case id == "":
	case r.Client == cursor:
		r.set(s.at.to("auth"), newTable().with("CLIENT_ID", str(id)), "")
	case r.Client == codex:
		r.set(s.at.to("oauth"), newTable().with("client_id", str(id)), "")
	default:
		r.set(s.at.to("oauth"), newTable().with("clientId", str(id)), "")
	}

	transport := cmp.Or(cmp.Or(flagValues(args, "--transport")...), "http")
	key := urlKey(was)
	if s.entry.get("type") != nil {
		if key != "" && old.sse == (transport == "sse") {
			transport = cmp.Or(was.get("type").str(), transport)
		}
		r.set(s.at.to("type"), str(transport), "")
	} else if key == "" && r.Client == gemini && transport == "http" {
		key = "httpUrl"
	}
	r.remove(s.at.to("args"))
	r.set(s.at.to("command"), str(urls[0]), "")
	r.rename(s.at.to("command"), cmp.Or(key, "url"))
	return moved, variables, true
}
