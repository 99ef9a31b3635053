package console

import (
	"bytes"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/framing"
	"quarantine.example/quarantine/guests/secrets"
	"quarantine.example/quarantine/host"
)

const (
	blocksPerPage = 20
	mostArguments = 64
)

type call struct {
	host.CallDetail
	Why      string `json:"why,omitzero"` // the gate held it, or would have
	Answered string `json:"answered,omitzero"`
}

func (c *Console) call(r *http.Request) (call, error) {
	d, err := c.host.Show(r.Context(), r.PathValue("call"))
	if err != nil || d.Request == nil {
		return call{CallDetail: d}, err
	}
	gate := d.Request.Request
	holds := gate.Holds
	if gate.Allowed {
		holds = gate.Waived
	}
	return call{d, framing.Explain(holds).String(), framing.DescribeAnswer(d.Answer.Allow, d.Answer.By)}, nil
}

type block struct {
	clearance.Block
	Raw    excerpt  `json:"raw"`
	Output *excerpt `json:"output,omitzero"` // absent if it was withheld
	Same   bool     `json:"same,omitzero"`
}

type blockPage struct {
	Blocks []block `json:"blocks"`
	Next   int     `json:"next,omitzero"`
	Paged  bool    `json:"paged,omitzero"` // today's policy would not give all its framed text at once
}

func (c *Console) blocks(r *http.Request) (page blockPage, _ error) {
	texts, err := c.host.Texts(r.Context(), r.PathValue("call"))
	if err != nil {
		return page, err
	}
	first := number(r.FormValue("first"))
	var framed [][]byte
	for n, t := range texts {
		if t.Verdict == clearance.Framed {
			framed = append(framed, t.Output)
		}
		if n < first {
			continue
		}
		if len(page.Blocks) == blocksPerPage {
			page.Next = first + blocksPerPage
			continue
		}
		address := fmt.Sprintf("%s/%d?", r.URL.Path, n)
		b := block{Block: t.Block, Raw: excerptOf(t.Raw, 0, firstBytes, address)}
		if t.Verdict != clearance.Quarantined {
			b.Output = new(excerptOf(t.Output, 0, firstBytes, address+"side=output&"))
			b.Same = bytes.Equal(t.Raw, t.Output)
		}
		page.Blocks = append(page.Blocks, b)
	}
	if policy, err := c.host.Policy(); err == nil {
		page.Paged = len(framing.Paginate(framed, policy.PageBytes)) > 1
	}
	return page, nil
}

// more returns the part of text that r asks for.
func more(r *http.Request, text []byte) excerpt {
	address := r.URL.Path + "?"
	if r.FormValue("side") == "output" {
		address += "side=output&"
	}
	return excerptOf(text, number(r.FormValue("from")), moreBytes, address)
}

func (c *Console) blockText(r *http.Request) (excerpt, error) {
	texts, err := c.host.Texts(r.Context(), r.PathValue("call"))
	switch n := number(r.PathValue("n")); {
	case err != nil:
		return excerpt{}, err
	case n >= len(texts):
		return excerpt{}, errNotFound
	case r.FormValue("side") == "output":
		return more(r, texts[n].Output), nil
	default:
		return more(r, texts[n].Raw), nil
	}
}

func (c *Console) stored(r *http.Request) ([]byte, error) {
	var digest clearance.Digest
	if digest.UnmarshalText([]byte(r.PathValue("digest"))) != nil {
		return nil, errNotFound
	}
	return c.host.Payload(r.Context(), digest)
}

func (c *Console) payload(r *http.Request) (excerpt, error) {
	data, err := c.stored(r)
	return more(r, data), err
}

// eachArgument gives every argument on its own, so that a long one cannot push another out of sight.
func eachArgument(data []byte, f func(name string, value []byte)) {
	arguments, err := rawjson.Parse(data)
	if err != nil || arguments.Kind() != rawjson.Object || arguments.Len() > mostArguments {
		f("all arguments", data)
		return
	}
	for name, value := range arguments.Members() {
		text := jsontext.Value(value.Raw()).Clone()
		if value.Kind() == rawjson.String {
			text = value.Text()
		} else if len(text) < firstBytes { // indenting deep nesting multiplies its size
			_ = text.Indent(jsontext.WithIndent("  ")) // on an error it stays as it was
		}
		f(framing.Line(secrets.Mask(name.Text(), false), 200), text)
	}
}

type argument struct {
	Name  string  `json:"name"`
	Value excerpt `json:"value"`
}

func (c *Console) arguments(r *http.Request) (all []argument, _ error) {
	data, err := c.stored(r)
	if err != nil {
		return nil, err
	}
	eachArgument(data, func(name string, value []byte) {
		all = append(all, argument{name, excerptOf(value, 0, firstBytes, fmt.Sprintf("%s/%d?", r.URL.Path, len(all)))})
	})
	return all, nil
}

func (c *Console) argumentText(r *http.Request) (e excerpt, _ error) {
	data, err := c.stored(r)
	if err != nil {
		return e, err
	}
	n := number(r.PathValue("n"))
	err = errNotFound
	eachArgument(data, func(_ string, value []byte) {
		if n == 0 {
			e, err = more(r, value), nil
		}
		n--
	})
	return e, err
}
