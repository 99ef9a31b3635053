package setup

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"quarantine.example/quarantine/clearance"
)

// A preset is the starting policy for a popular server.
type preset struct {
	packages string // names of its packages, programs and images
	host     string
	private  bool
	readOnly string
}

var presets = []preset{
	{
		packages: "@upstash/context7-mcp context7-mcp mcp/context7",
		host:     "mcp.context7.com",
		readOnly: "resolve-library-id get-library-docs query-docs",
	},
	{host: "mcp.deepwiki.com", readOnly: "read_wiki_structure read_wiki_contents ask_question"},
	{packages: "mcp-server-fetch mcp_server_fetch mcp/fetch", readOnly: "fetch"},
	{packages: "mcp-server-time mcp_server_time mcp/time", readOnly: "get_current_time convert_time"},
	{
		packages: "@modelcontextprotocol/server-brave-search @brave/brave-search-mcp-server mcp/brave-search",
		readOnly: "brave_web_search brave_local_search brave_news_search " +
			"brave_image_search brave_video_search brave_summarizer",
	},
	{
		packages: "@wonderwhy-er/desktop-commander desktop-commander mcp/desktop-commander", private: true,
		readOnly: "get_config get_file_info get_usage_stats list_directory list_processes list_sessions " +
			"read_file read_multiple_files read_process_output search_code search_files",
	},
	{
		packages: "@modelcontextprotocol/server-memory mcp-server-memory mcp/memory",
		private:  true,
		readOnly: "read_graph search_nodes open_nodes",
	},
	// No tool that takes SQL is listed: a server's own check of a query is not proof.
	{packages: "mcp-server-sqlite mcp_server_sqlite mcp/sqlite", private: true, readOnly: "list_tables describe_table"},
	{packages: "@modelcontextprotocol/server-filesystem mcp-server-filesystem mcp/filesystem", private: true},
	{packages: "mcp-server-git mcp_server_git mcp/git", private: true},
	{
		packages: "@modelcontextprotocol/server-postgres postgres-mcp crystaldba/postgres-mcp mcp/postgres",
		private:  true,
	},
	{packages: "@modelcontextprotocol/server-redis mongodb-mcp-server @bytebase/dbhub mcp-obsidian", private: true},
}

// matches reports whether a word of a command line names the server.
func (p preset) matches(word string) bool {
	if u, err := url.Parse(word); err == nil && u.Host != "" {
		return u.Scheme == "https" && u.Host == p.host
	}
	word = "/" + strings.ReplaceAll(word, `\`, "/")
	for name := range strings.FieldsSeq(p.packages) {
		version, named := strings.CutPrefix(word, "/"+name)
		if named && (version == "" || strings.ContainsAny(version[:1], "@=:")) ||
			strings.HasSuffix(word, "bin/"+name) || strings.Contains(word, "/node_modules/"+name+"/") {
			return true
		}
	}
	return false
}

func presetFor(s server) preset {
	for _, word := range append([]string{s.command(), s.entry.get(urlKey(s.entry)).str()}, s.args()...) {
		if i := slices.IndexFunc(presets, func(p preset) bool { return p.matches(word) }); i >= 0 {
			return presets[i]
		}
	}
	return preset{}
}

const policyHeader = `# Policy for quarantine. Edits take effect at once.
# read_only: tools that may run without approval after untrusted text was read.
# private:   this server's data needs approval to go to a server that is not private.
`

// extendPolicy appends a table for each recognised server that the policy does not mention.
func extendPolicy(policy []byte, servers []server) ([]byte, error) {
	offers := map[string]preset{}
	for _, s := range servers {
		name := clearance.ServerName(s.name)
		offer := presetFor(s)
		if s.wrappedByInit() {
			name = clearance.ServerName(s.args()[2])
		}
		// Different servers can share a name, and then get only what is safe for both.
		if other, ok := offers[name]; ok && other != offer {
			offer = preset{private: offer.private || other.private}
		}
		offers[name] = offer
	}
	doc, err := parseDocument(policy, true)
	if err != nil {
		return nil, err
	}
	eol := lineEnd(policy)
	added := ""
	for _, name := range slices.Sorted(maps.Keys(offers)) {
		offer := offers[name]
		settings := newTable()
		if offer.private {
			settings.with("private", &value{text: "true"})
		}
		if offer.readOnly != "" {
			settings.with("read_only", strs(strings.Fields(offer.readOnly)...))
		}
		if len(settings.keys) > 0 && doc.root.get("servers", name) == nil {
			added += eol + tomlTable(path{"servers", name}, settings, eol)
		}
	}
	switch {
	case added == "":
		return policy, nil
	case len(policy) == 0:
		return []byte(policyHeader + added), nil
	}
	if doc, err = parseDocument(slices.Concat(policy, []byte(doc.padded+added)), true); err != nil {
		return nil, err
	}
	return doc.result()
}
