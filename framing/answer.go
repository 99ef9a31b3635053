package framing

import (
	"fmt"

	"quarantine.example/quarantine/clearance"
)

var routes = map[clearance.Route]string{
	clearance.ViaTerminal: "in a terminal",
	clearance.ViaConsole:  "in the console",
	clearance.ViaClient:   "in the client's prompt",
	clearance.ViaHTTP:     "over HTTP",
	clearance.ViaProgram:  "by the program that embeds quarantine",
}

// DescribeAnswer tells a person what a held call was answered, and by whom. It is empty if there is no answer.
func DescribeAnswer(answer clearance.Answer, by clearance.Answerer) string {
	if answer == "" {
		return ""
	}
	text := fmt.Sprintf("answered %q %s", answer, routes[by.Via])
	if by.Name != "" {
		text += " by " + by.Name
	}
	if by.User != "" {
		text += ", as user " + by.User
	}
	return Line(text, 600)
}
