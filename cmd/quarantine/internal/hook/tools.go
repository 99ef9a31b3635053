package hook

import (
	"strings"

	"quarantine.example/quarantine/clearance/rawjson"
)

// A kind says what a tool can do, and so what the hook does about it.
type kind int

const (
	acts      kind = iota // it may change something, as any unknown tool may: the gate takes it for a write
	web                   // it reads the web: the gate sees its address, and its output is admitted
	local                 // it reads this machine or keeps the conversation's own notes, and sends nothing
	delegates             // it passes text between agents, whose own tools are guarded
	relayed               // it is an MCP server's, whose relay does the rest
)

const (
	webFetch  = "WebFetch"
	webSearch = "WebSearch"
)

// kindOf does not list Skill, which is taken for a write: a skill can run shell commands with the model's arguments.
func kindOf(tool string) kind {
	switch tool {
	case webFetch, webSearch:
		return web
	case "Read", "Glob", "Grep", "LS", "NotebookRead", "LSP", "ToolSearch",
		"AskUserQuestion", "EnterPlanMode", "ExitPlanMode",
		"TodoWrite", "TaskCreate", "TaskGet", "TaskUpdate", "TaskList", "CronList",
		"BashOutput", "KillShell", "StructuredOutput", "ReportFindings", "Sleep":
		return local
	case "Agent", "Task", "TaskOutput", "TaskStop", "SubagentHandback", "ReadNotifications":
		return delegates
	case "ListMcpResourcesTool", "ReadMcpResourceTool", "ReadMcpResourceDirTool", "RefreshMcpTools":
		return relayed
	}
	if strings.HasPrefix(tool, "mcp__") {
		return relayed
	}
	return acts
}

// sharesWork reports whether another agent may read what is given to a tool.
func sharesWork(tool string) bool {
	return tool == "SendMessage" || tool == "Workflow" || tool == "Skill" ||
		tool == "TaskCreate" || tool == "TaskUpdate"
}

// classify is kindOf for one use of a tool.
func classify(tool string, input rawjson.Value, dir string) kind {
	switch {
	case tool == "Bash" && !input.Get("dangerouslyDisableSandbox").True() && onlyReads(input.Get("command").Str(), dir):
		return local
	case input.Get("isolation").Str() == "remote" && kindOf(tool) == delegates: // no hook runs there
		return acts
	}
	return kindOf(tool)
}
