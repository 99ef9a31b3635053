package admit

import (
	"bytes"
	"encoding/gob"
	"errors"
	"testing"
)

func TestACallKeepsWhatThisVersionDoesNotKnow(t *testing.T) {
	const token = `{"id":"7","from_a_later_version":true}`
	carried := Incoming{Call: Call{token: []byte(token)}}
	for range 2 { // to the relay, and back
		var socket bytes.Buffer
		var received Incoming
		if err := errors.Join(gob.NewEncoder(&socket).Encode(carried),
			gob.NewDecoder(&socket).Decode(&received)); err != nil {
			t.Fatal(err)
		}
		carried = received
	}
	request, err := carried.Call.open()
	if string(carried.Call.token) != token || request.ID != "7" || err != nil {
		t.Errorf("got %s as %+v, %v", carried.Call.token, request, err)
	}
}
