package wire

import (
	"bytes"
	"strings"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/framing"
)

// OwnPrefix starts the names of the host's own tools, which no server may use.
const OwnPrefix = "quarantine_"

var (
	icons     = array(object(need("src", normalString), opt("mimeType", normalString), opt("sizes", array(normalString)), opt("theme", oneOf("light", "dark"))))
	described = object(need("name", normalString), opt("title", normalString), opt("description", normalString), opt("icons", icons))

	toolDefinition = merged(described, object(
		opt("inputSchema", or(normalObject, `{"type":"object"}`)), opt("outputSchema", normalObject),
		opt("annotations", object(opt("title", normalString),
			opt("readOnlyHint", boolean), opt("destructiveHint", boolean), opt("idempotentHint", boolean), opt("openWorldHint", boolean))),
		opt("execution", object(opt("taskSupport", oneOf("forbidden", "optional", "required"))))))
	promptDefinition = merged(described, object(opt("arguments", array(merged(described, object(opt("required", boolean)))))))

	// A URI is echoed back, so it must at least be one.
	uri = where(func(v rawjson.Value) bool {
		scheme, _, ok := strings.Cut(v.Str(), ":")
		return ok && scheme != "" && len(v.Raw()) <= maxCursor && !bytes.ContainsAny(v.Text(), "\r\n") && !strings.ContainsAny(scheme, " /")
	})
	completion = where(func(v rawjson.Value) bool {
		return v.Kind() == rawjson.String && len(v.Raw()) <= maxCursor && !bytes.ContainsAny(v.Text(), "\r\n")
	})
)

func resourceEntry(locator string) shape {
	check := uri
	if locator == "uriTemplate" { // it may start with a variable
		check = completion
	}
	return merged(object(need(locator, check), opt("mimeType", word(128, "/+;= ")), opt("size", number), opt("annotations", annotations)), described)
}

func isEmpty(v rawjson.Value) bool { return !given(v) || v.Kind() == rawjson.Array && v.Len() == 0 }

// noteMisfits has the person told if any element of a list does not fit.
func (d *Draft) noteMisfits(element shape, list rawjson.Value, warning string) {
	for v := range list.Elements() {
		if element(d, v) == nil {
			d.Omitted = warning
			return
		}
	}
}

// resourceList is a list that, when withheld, holds one entry that says so.
func resourceList(locator string) shape {
	entry := resourceEntry(locator)
	return func(d *Draft, v rawjson.Value) emit {
		if isEmpty(v) {
			return literal("[]")
		}
		p, shown := d.bare("resource list", clearance.FreeText, array(entry), v)
		if p == nil {
			return nil
		}
		d.noteMisfits(entry, v, "entries with no name or no valid URI were left out; the server must correct them")
		return func(dst []byte) []byte {
			if p.shown.Exists() {
				return shown(dst)
			}
			dst = append(dst, `[{"`+locator+`":"quarantine://`+d.Call+`/withheld","name":"withheld","description":`...)
			return append(framing.AppendJSON(dst, p.all()...), "}]"...)
		}
	}
}

func completions(d *Draft, v rawjson.Value) emit {
	if isEmpty(v) {
		return literal("[]")
	}
	p, shown := d.bare("completions", clearance.FreeText, array(completion), v)
	if p == nil {
		return nil
	}
	d.noteMisfits(completion, v, "completions that are not one line of text were left out")
	return func(dst []byte) []byte {
		if p.shown.Exists() {
			return shown(dst)
		}
		return append(framing.AppendJSON(append(dst, '['), p.all()...), ']')
	}
}

// definitions is a list that the host pins: it goes out as Serve says.
func definitions(l clearance.Listing) shape {
	return func(d *Draft, v rawjson.Value) emit {
		if v.Kind() != rawjson.Array && v.Kind() != rawjson.Null {
			return nil
		}
		p := d.add(&Part{Value: v, Form: clearance.Definition, Role: string(l) + " list", Bare: true, Listing: l})
		d.void = p
		return func(dst []byte) []byte {
			dst = append(dst, '[')
			for _, definition := range p.served {
				dst = append(rawjson.AppendComma(dst), definition...)
			}
			if l == clearance.Tools && d.OwnTools != nil {
				dst = append(rawjson.AppendComma(dst), d.OwnTools...)
			}
			return append(dst, ']')
		}
	}
}

func instructions(d *Draft, v rawjson.Value) emit {
	if v.Exists() && v.Kind() != rawjson.String {
		v = rawjson.Value{}
	}
	// Absent instructions are pinned too, so that adding some later is a change.
	p := d.add(&Part{Value: v, Form: clearance.Definition, Role: "instructions", Bare: true, Listing: clearance.Instructions})
	return func(dst []byte) []byte {
		for _, definition := range p.served {
			parsed, _ := rawjson.Parse(definition)
			dst = append(dst, parsed.Get("description").Raw()...)
		}
		return dst
	}
}

// Definitions returns the normalized definitions that p holds, with only the members that may be served.
func (d *Draft) Definitions(p *Part) []rawjson.Value {
	var data []byte
	switch entry := promptDefinition; {
	case !p.shown.Exists():
	case p.Listing == clearance.Instructions:
		data = append(append([]byte(`[{"name":"","description":`), p.shown.Raw()...), "}]"...)
	default:
		if p.Listing == clearance.Tools {
			entry = toolDefinition
		}
		if fields := d.passedMeta(normalValue); fields != nil {
			entry = merged(entry, object(opt("_meta", object(fields...))))
		}
		if e := array(entry)(d, p.shown); e != nil {
			data = e(make([]byte, 0, len(p.shown.Raw())))
		}
	}
	parsed, _ := rawjson.Parse(data)
	var all []rawjson.Value
	for definition := range parsed.Elements() {
		if !strings.HasPrefix(definition.Get("name").Str(), OwnPrefix) {
			all = append(all, definition)
		}
	}
	return all
}

// Serve sets the definitions that go out in p's place. Unless schemas is set
// they lose their outputSchema, since clients reject a result that has one and no structuredContent.
func (p *Part) Serve(definitions [][]byte, schemas bool) {
	p.served = definitions
	for i, definition := range definitions {
		if !schemas && bytes.Contains(definition, []byte(`"outputSchema"`)) {
			parsed, _ := rawjson.Parse(definition)
			p.served[i] = rawjson.With(parsed, rawjson.Member{Name: "outputSchema"})
		}
	}
}

// serverInfo gives the name that the user chose, since clients put it in the names of tools, and the numbers of a version.
func serverInfo(d *Draft, v rawjson.Value) emit {
	version := strings.TrimPrefix(v.Get("version").Str(), "v")
	version = version[:len(version)-len(strings.TrimLeft(version, "0123456789."))]
	if version == "" || len(version) > maxScalar {
		version = "0"
	}
	return literal(`{"name":"` + d.Server + `","version":"` + version + `"}`)
}

// PageOf says where the result of a request with these params stands in its list.
func PageOf(params, result rawjson.Value) clearance.Page {
	none := func(cursor rawjson.Value) bool { return !given(cursor) || len(cursor.Content()) == 0 }
	return clearance.Page{First: none(params.Get("cursor")), Last: none(result.Get("nextCursor"))}
}

const tasksExtension = "io.modelcontextprotocol/tasks"

var serverCapabilities = object(
	opt("logging", flag), opt("completions", flag),
	opt("prompts", object(opt("listChanged", boolean))),
	opt("resources", object(opt("subscribe", boolean), opt("listChanged", boolean))),
	opt("tools", func(d *Draft, v rawjson.Value) emit {
		switch {
		case !v.Exists() && d.OwnTools == nil:
			return nil
		case !d.Modern: // approving a pin changes the list
			return literal(`{"listChanged":true}`)
		}
		return or(object(opt("listChanged", boolean)), "{}")(d, v)
	}),
	opt("tasks", object(opt("list", flag), opt("cancel", flag), opt("requests", object(opt("tools", object(opt("call", flag))))))),
	opt("extensions", object(opt(tasksExtension, flag))),
)
