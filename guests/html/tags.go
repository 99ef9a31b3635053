package html

import "golang.org/x/net/html/atom"

// traits are the groups that the HTML standard's tree construction puts tags in.
type traits uint16

const (
	special    traits = 1 << iota // an inline element's end tag cannot reach past it
	closesP                       // its start tag ends an open paragraph
	boundary                      // no end tag reaches past it, but for a table's
	marker                        // formatting opened inside it ends with it
	formatting                    // it carries on past the end of its parent
	void
	heading
	tablePart
	endsForeign // its start tag ends an open svg or math
	neverShown  // a browser does not draw its content, or draws it only as a fallback
	foreign     // an element of svg or math

	block = special | closesP
)

func htmlTraits(a atom.Atom) traits {
	switch a {
	case atom.Address, atom.Article, atom.Aside, atom.Details, atom.Dialog, atom.Dir, atom.Fieldset, atom.Figcaption,
		atom.Figure, atom.Footer, atom.Form, atom.Header, atom.Hgroup, atom.Main, atom.Nav, atom.Plaintext, atom.Search,
		atom.Section, atom.Summary, atom.Xmp:
		return block
	case atom.Blockquote, atom.Center, atom.Dd, atom.Div, atom.Dl, atom.Dt, atom.Li, atom.Listing, atom.Menu, atom.Ol,
		atom.P, atom.Pre, atom.Ul:
		return block | endsForeign
	case atom.H1, atom.H2, atom.H3, atom.H4, atom.H5, atom.H6:
		return block | heading | endsForeign
	case atom.Hr:
		return block | void | endsForeign
	case atom.A, atom.Font:
		return formatting
	case atom.B, atom.Big, atom.Code, atom.Em, atom.I, atom.Nobr, atom.S, atom.Small, atom.Strike, atom.Strong, atom.Tt, atom.U:
		return formatting | endsForeign
	case atom.Body, atom.Head, atom.Ruby, atom.Span, atom.Sub, atom.Sup, atom.Var:
		return endsForeign
	case atom.Br, atom.Embed, atom.Img, atom.Meta:
		return void | endsForeign
	case atom.Area, atom.Base, atom.Basefont, atom.Bgsound, atom.Frame, atom.Image, atom.Input, atom.Keygen, atom.Link,
		atom.Param, atom.Source, atom.Track, atom.Wbr:
		return void
	case atom.Table:
		return special | boundary | endsForeign
	case atom.Caption, atom.Td, atom.Th:
		return special | boundary | marker | tablePart
	case atom.Tbody, atom.Tfoot, atom.Thead, atom.Tr:
		return special | tablePart
	case atom.Col, atom.Colgroup:
		return void | tablePart
	case atom.Applet, atom.Object, atom.Template:
		return special | boundary | marker | neverShown
	case atom.Marquee:
		return special | boundary | marker
	case atom.Select:
		return special | boundary
	case atom.Button, atom.Textarea:
		return special
	case atom.Iframe, atom.Noembed, atom.Noframes, atom.Noscript, atom.Script, atom.Style, atom.Title:
		return special | neverShown
	case atom.Audio, atom.Canvas, atom.Datalist, atom.Meter, atom.Progress, atom.Rp, atom.Video:
		return neverShown
	}
	return 0
}

// foreignTraits are for tags inside svg and math. A boundary holds HTML again.
func foreignTraits(name string) traits {
	switch name {
	case "mi", "mn", "mo", "ms", "mtext":
		return foreign | special | boundary
	case "annotation-xml", "desc", "foreignobject", "title":
		return foreign | special | boundary | neverShown
	case "annotation", "mphantom", "script", "style", "svg":
		return foreign | neverShown
	}
	return foreign
}
