package wire

import (
	"bytes"

	"quarantine.example/quarantine/clearance/rawjson"
)

// This file reads the values that a client hands back to the server that made them.

// Limits on their length.
const (
	MaxID     = 256
	maxCursor = 8 << 10
	maxState  = 256 << 10
	maxHex    = 64
)

// These are for what only a client's protocol code reads: the envelope of a server's
// request, and the pages of the definitions that the client lists for itself.
var (
	id     = opaque("id", MaxID)
	cursor = opaque("cursor", maxCursor)
)

// These come in the result of a request that a model can cause, all of which a client may show it.
var (
	taskID       = either(echoed, listed("id", MaxID))
	listedCursor = listed("cursor", maxCursor)
	requestState = hidden("requestState", maxState)
)

// opaque copies a string or a number, and refuses the message if it is too long:
// dropping a cursor would look like the end of a list.
func opaque(what string, limit int) shape {
	return func(d *Draft, v rawjson.Value) emit {
		if v.Kind() != rawjson.String && number(d, v) == nil {
			if v.Kind() == rawjson.Number {
				d.refuse("its %s is a number of more than %d digits", what, maxScalar)
			}
			return nil
		}
		if len(v.Raw()) > limit {
			d.refuse("its %s is longer than %d bytes", what, limit)
		}
		return copied(v)
	}
}

// needsHiding reports whether v has room for a stranger's words. A number, a digest or a UUID has none.
func (d *Draft) needsHiding(v rawjson.Value) bool {
	text := v.Text()
	isHex := len(text) <= maxHex && len(bytes.Trim(text, "0123456789abcdefABCDEF-")) == 0
	return !d.Trusted && !isHex && d.err == nil
}

// hidden gives the client a stand-in for a value that could hold words.
func hidden(what string, limit int) shape {
	return func(d *Draft, v rawjson.Value) emit {
		if e := opaque(what, limit)(d, v); e == nil || !d.needsHiding(v) {
			return e
		}
		return literal(`"` + d.StandIn(v.Text()) + `"`)
	}
}

// listed treats a value as an entry of a list is treated: where text is shown, it
// passes and taints. Elsewhere, or if normalize changes it, it is hidden.
func listed(what string, limit int) shape {
	return func(d *Draft, v rawjson.Value) emit {
		standIn := hidden(what, limit)(d, v)
		if standIn == nil || !d.needsHiding(v) || !d.ShowsText {
			return standIn
		}
		p := d.add(&Part{Value: v, Role: what, Bare: true})
		return func(dst []byte) []byte {
			if rawjson.Equal(p.shown, v) {
				return append(dst, v.Raw()...)
			}
			return standIn(dst)
		}
	}
}

// echoed fits a string that the client's own request holds, itself or as a stand-in.
func echoed(d *Draft, v rawjson.Value) emit {
	if v.Kind() != rawjson.String || !d.Request.Exists() {
		return nil
	}
	standIn := ""
	if len(v.Raw()) <= MaxID {
		standIn = `"` + d.StandIn(v.Text()) + `"`
	}
	for s := range d.Request.Strings() {
		if rawjson.Equal(s, v) || string(s.Raw()) == standIn {
			return copied(s)
		}
	}
	return nil
}

const maxEchoes = 4096 // strings that are looked for in a request

func echoes(d *Draft, v rawjson.Value) emit {
	if v.Len() > maxEchoes {
		return nil
	}
	return array(echoed)(d, v)
}

// ownID fits the id of the client's request.
func ownID(d *Draft, v rawjson.Value) emit {
	if id, err := rawjson.Parse([]byte(d.ID)); err == nil && rawjson.Equal(id, v) {
		return copied(id)
	}
	return nil
}
