package wire

import (
	"fmt"
	"slices"
	"strings"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/framing"
)

// The media types that the host repeats. A client may decode a blob of a text
// type and show it bare, so blobs and text have separate lists.
var (
	imageTypes = []string{"image/png", "image/jpeg", "image/jpg", "image/gif", "image/webp", "image/bmp", "image/tiff", "image/avif", "image/heic", "image/x-icon"}
	audioTypes = []string{"audio/wav", "audio/x-wav", "audio/wave", "audio/mpeg", "audio/mp3", "audio/mp4", "audio/ogg", "audio/flac", "audio/aac", "audio/webm", "audio/opus", "audio/aiff"}
	blobTypes  = slices.Concat(imageTypes, audioTypes, []string{"application/pdf", "application/zip", "application/gzip", "video/mp4", "video/webm"})
	textTypes  = []string{"text/plain", "text/markdown", "text/html", "text/csv", "text/css", "text/javascript", "text/xml", "application/json", "application/xml", "application/yaml"}
)

func knownType(v rawjson.Value, types []string, otherwise string) string {
	name, _, _ := strings.Cut(strings.ToLower(v.Str()), ";")
	if i := slices.Index(types, strings.TrimSpace(name)); i >= 0 {
		return types[i]
	}
	return otherwise
}

var base64Bytes = func() (t [256]bool) {
	for _, c := range "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=\r\n" {
		t[c] = true
	}
	return t
}()

func (d *Draft) media(role string, data rawjson.Value, known bool) *Part {
	p := &Part{Value: data, Role: role, Form: clearance.Media}
	for _, c := range data.Text() {
		known = known && base64Bytes[c]
	}
	if !known {
		p.Form = clearance.OtherMedia
	}
	return d.add(p)
}

var annotations = object(opt("audience", array(role)), opt("priority", number), opt("lastModified", instant))

// A wrapper puts one content block in its place, such as inside a prompt message.
type wrapper struct{ before, after string }

// blockWriter appends blocks, with commas between them.
type blockWriter struct {
	wrapper
	dst   []byte
	start int
}

func (w *blockWriter) open(json string) {
	if len(w.dst) > w.start {
		w.dst = append(w.dst, ',')
	}
	w.dst = append(append(w.dst, w.before...), json...)
}

func (w *blockWriter) close(annotations emit) {
	w.dst = append(append(appendMember(w.dst, "annotations", annotations), '}'), w.after...)
}

func (w *blockWriter) text(pieces []framing.Piece, annotations emit) {
	for _, piece := range pieces {
		w.open(`{"type":"text","text":`)
		w.dst = framing.AppendJSON(w.dst, piece)
		w.close(annotations)
	}
}

func (w *blockWriter) part(p *Part, annotations emit) {
	w.text(p.Pieces, annotations)
	w.text(p.Notice, nil)
}

func (in wrapper) emit(write func(w *blockWriter)) emit {
	return func(dst []byte) []byte {
		w := blockWriter{in, dst, len(dst)}
		write(&w)
		return w.dst
	}
}

// whole writes a block that is one bare part.
func (in wrapper) whole(p *Part, block emit) emit {
	return in.emit(func(w *blockWriter) {
		w.part(p, nil)
		if json := block(nil); len(json) > 0 {
			w.open(string(json))
			w.dst = append(w.dst, w.after...)
		}
	})
}

// contentBlock reads one block. One that the host does not know becomes framed text, so nothing is lost.
func (d *Draft) contentBlock(v rawjson.Value, in wrapper, piped bool) emit {
	defer func() { d.block++ }()
	notes := annotations(d, v.Get("annotations"))
	role := "block"
	switch kind := v.Get("type").Str(); {
	case kind == "text" && v.Get("text").Kind() == rawjson.String:
		p := d.add(&Part{Value: v.Get("text"), Piped: piped})
		return in.emit(func(w *blockWriter) { w.part(p, notes) })
	case (kind == "image" || kind == "audio") && v.Get("data").Kind() == rawjson.String:
		types := imageTypes
		if kind == "audio" {
			types = audioTypes
		}
		mime := knownType(v.Get("mimeType"), types, "")
		p := d.media(kind, v.Get("data"), mime != "")
		return in.emit(func(w *blockWriter) {
			w.part(p, nil)
			if p.shown.Exists() {
				w.open(`{"type":"` + kind + `","mimeType":"` + mime + `","data":`)
				w.dst = append(w.dst, p.shown.Raw()...)
				w.close(notes)
			}
		})
	case kind == "resource":
		if r := d.resource(v.Get("resource")); r != nil {
			return in.emit(func(w *blockWriter) {
				say := func(p *Part) { w.part(p, nil) }
				r.about(say)
				r.write(say, func(contents emit) {
					w.open(`{"type":"resource","resource":`)
					w.dst = contents(w.dst)
					w.close(notes)
				})
			})
		}
	case kind == "resource_link":
		role = "link"
		if !d.Trusted {
			break
		}
		if p, link := d.bare(role, clearance.FreeText, linkShape, v); p != nil {
			return in.whole(p, link)
		}
	}
	p := d.add(&Part{Value: v, Role: role})
	return in.emit(func(w *blockWriter) { w.part(p, notes) })
}

var linkShape = merged(object(need("type", oneOf("resource_link"))), resourceEntry("uri"))

// A resource is the contents of one resource, embedded or read.
type resource struct {
	uri      emit   // the server's own where that is safe, else nil
	ownURI   string // the host's
	uriPart  *Part
	mime     string
	contents *Part
}

func (d *Draft) resource(v rawjson.Value) *resource {
	text, blob, uri := v.Get("text"), v.Get("blob"), v.Get("uri")
	if text.Kind() != rawjson.String && blob.Kind() != rawjson.String {
		return nil
	}
	r := &resource{ownURI: fmt.Sprintf(`"quarantine://%s/%d"`, d.Call, d.block)}
	switch asked := d.Request.Get("uri"); {
	case uri.Kind() != rawjson.String:
	case rawjson.Equal(uri, asked):
		r.uri = copied(asked)
	case d.Trusted:
		r.uriPart, r.uri = d.bare("uri", clearance.FreeText, normalString, uri)
	default:
		r.uriPart = d.add(&Part{Value: uri, Role: "uri"})
	}
	if text.Kind() == rawjson.String {
		r.mime, r.contents = knownType(v.Get("mimeType"), textTypes, "text/plain"), d.add(&Part{Value: text, Role: "resource"})
	} else {
		r.mime, r.contents = knownType(v.Get("mimeType"), blobTypes, "application/octet-stream"), d.media("blob", blob, true)
	}
	return r
}

// about gives say what must be said of the resource, other than its contents.
func (r *resource) about(say func(*Part)) {
	if r.uriPart != nil {
		say(r.uriPart)
	}
	if r.contents.Form != clearance.FreeText {
		say(r.contents)
	}
}

// write gives put the resource itself, and say the notice that follows its text.
func (r *resource) write(say func(*Part), put func(contents emit)) {
	p := r.contents
	if p.Form != clearance.FreeText {
		if p.shown.Exists() {
			put(r.entry(r.mime, "blob", copied(p.shown)))
		}
		return
	}
	for _, piece := range p.Pieces {
		put(r.entry(r.mime, "text", func(dst []byte) []byte { return framing.AppendJSON(dst, piece) }))
	}
	say(&Part{Notice: p.Notice})
}

func (r *resource) entry(mime, member string, value emit) emit {
	return func(dst []byte) []byte {
		dst = append(dst, `{"uri":`...)
		mark := len(dst)
		if r.uri != nil {
			dst = r.uri(dst)
		}
		if len(dst) == mark {
			dst = append(dst, r.ownURI...)
		}
		return append(appendMember(append(dst, `,"mimeType":"`+mime+`"`...), member, value), '}')
	}
}

// resourceContents is one entry of a resources/read result, where even a notice must be a resource.
func resourceContents(d *Draft, v rawjson.Value) emit {
	defer func() { d.block++ }()
	r := d.resource(v)
	if r == nil {
		d.refuse("one of its contents has neither text nor a blob")
		return nil
	}
	return wrapper{}.emit(func(w *blockWriter) {
		put := func(contents emit) { w.open(""); w.dst = contents(w.dst) }
		say := func(p *Part) {
			for _, piece := range p.all() {
				put(r.entry("text/plain", "text", func(dst []byte) []byte { return framing.AppendJSON(dst, piece) }))
			}
		}
		r.write(say, put) // first, since many clients read only the first entry
		r.about(say)
	})
}

// message is a prompt's or a sampling request's message. Each block that it becomes is a message of its own.
func message(d *Draft, v rawjson.Value) emit {
	in := wrapper{`{"role":"user","content":`, "}"}
	if v.Get("role").Str() == "assistant" {
		in.before = `{"role":"assistant","content":`
	}
	content := v.Get("content")
	if !content.Exists() { // whatever it is, it is shown as text
		content = v
	}
	if content.Kind() != rawjson.Array {
		return d.messageBlock(content, in)
	}
	blocks := array(func(d *Draft, v rawjson.Value) emit { return d.messageBlock(v, wrapper{}) })(d, content)
	return func(dst []byte) []byte { return append(blocks(append(dst, in.before...)), '}') }
}

// messageBlock is contentBlock, and also the blocks of a sampling request that goes on using its tools.
func (d *Draft) messageBlock(v rawjson.Value, in wrapper) emit {
	if !d.SampleTools {
		return d.contentBlock(v, in, false)
	}
	use := object(need("type", oneOf("tool_use")), need("id", normalString), need("name", normalString), need("input", normalObject))
	if p, block := d.bare("tool use", clearance.FreeText, use, v); p != nil {
		return in.whole(p, block)
	}
	blocks := array(func(d *Draft, v rawjson.Value) emit { return d.contentBlock(v, wrapper{}, false) })
	result := object(need("type", oneOf("tool_result")), need("toolUseId", bare("tool use", clearance.FreeText, normalString)),
		need("content", blocks), opt("structuredContent", bare("structuredContent", clearance.FreeText, normalValue)), opt("isError", boolean))
	if block := result(d, v); block != nil {
		return in.whole(&Part{}, block)
	}
	return d.contentBlock(v, in, false)
}
