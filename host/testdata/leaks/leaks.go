// Package leaks tries to get a server's bytes to a client. Each line that is marked must fail to compile, and no other.
package leaks

import (
	"errors"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/framing"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/internal/admit"
	"quarantine.example/quarantine/host/internal/wire"
	"quarantine.example/quarantine/host/relay"
)

func sentences(f *framing.Framer, server string) {
	f.Say(words.Of("It failed %s times.", words.Number(2)))
	f.Say(server)                                   // error: as words.Phrase value
	f.Say(words.Of(server))                         // error: as words.constant value
	f.Say(words.Of("It said " + server))            // error: as words.constant value
	f.Say(words.Of("It said %s.", server))          // error: missing method Words
	f.Say(words.Of("%s", errors.New(server)))       // error: missing method Words
	f.Say(words.Of("%s", clearance.Reason(server))) // error: missing method Words
	f.Say(words.Phrase(server))                     // error: cannot convert
	f.Say(words.Phrase{text: server})               // error: unexported field
	f.Withheld(framing.Withholding{Detail: server}) // error: as words.Phrase value
	_ = framing.Details{Role: server}               // error: as words.Phrase value
}

func faults(server string) {
	_ = host.Incoming{Fault: words.Of("it was too long")}
	_ = host.Incoming{Fault: server}             // error: as words.Phrase value
	_ = host.Incoming{Fault: errors.New(server)} // error: as words.Phrase value
	_ = admit.Failure("1", -1, server)           // error: as words.Phrase value
	_ = admit.Form{Message: server}              // error: as words.Phrase value
}

func handles(server string) {
	_ = framing.NewHandle().Piece()
	_ = framing.Handle("anything")    // error: cannot convert
	_ = framing.Handle{group: server} // error: unexported field
}

func fillings(part wire.Part, server []byte) {
	_ = wire.Fill{Pieces: []framing.Piece{{body: server}}} // error: unexported field
	_ = wire.Fill{Served: [][]byte{server}}                // error: as clearance.Served value
	_ = clearance.Served{definitions: [][]byte{server}}    // error: unexported field
	_ = clearance.Ruling{text: clearance.NewText(server)}  // error: unexported field
	part.Serve([][]byte{server}, true)                     // error: no field or method Serve
}

func writers(deliver func(relay.Message), d host.Delivery, draft *wire.Draft, server []byte) {
	deliver(relay.Message{Data: d.Message})
	deliver(relay.Message{Data: server})                        // error: as host.Released value
	deliver(relay.Message{Data: d.Refusal})                     // error: as host.Released value
	deliver(relay.Message{Data: draft.Message(wire.Filling{})}) // error: as host.Released value
	deliver(relay.Message{Data: host.Released(server)})         // error: cannot convert
	deliver(relay.Message{Data: host.Released{data: server}})   // error: unexported field
}
