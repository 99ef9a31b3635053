package state

import (
	"fmt"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
)

// PinSets holds each server's pins, under [Server.PinKey].
var PinSets = cache.Table[clearance.Pins]{Name: "pins", Shared: true}

// Server is a server as pins know it.
type Server struct {
	Name     string // a safe name
	Identity string // see [Identity]
}

// Identity stands for a server's command or URL, either of which may hold a secret.
func Identity(command []string, url string) string {
	if len(command) == 0 {
		command = nil
	}
	return clearance.Sum(fmt.Appendf(nil, "%q %q", command, url)).Short()
}

// PinKey returns the key of s's pins.
func (s Server) PinKey() string { return s.Name + "@" + s.Identity }

// PutPins stores a server's pins.
func PutPins(tx *cache.Tx, pins clearance.Pins) {
	PinSets.Put(tx, Server{pins.Server, pins.Identity}.PinKey(), pins)
}
