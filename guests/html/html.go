// Package html is the guest that turns a web page into Markdown, without the
// parts that its markup hides from a person.
//
// There are three steps. x/net/html parses the page as a browser does. A copier
// builds a second tree from what a person would see, with a few known tags and
// none of the page's attributes. html-to-markdown then writes that tree.
package html

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html"
	"golang.org/x/net/html/charset"

	"quarantine.example/quarantine/guests/internal/arguments"
	"quarantine.example/quarantine/guests/sdk"
)

// Run converts input to Markdown. The argument base is the page's URL and
// charset its Content-Type. With plain, it only decodes input to UTF-8.
func Run(input, args []byte) ([]byte, error) {
	var address, contentType string
	var plain bool
	err := arguments.Parse(args,
		arguments.String("base", &address), arguments.String("charset", &contentType), arguments.Bool("plain", &plain))
	if err != nil {
		return nil, err
	}
	base := parseBase(address)
	if address != "" && base == nil {
		return nil, sdk.BadArgs(errors.New(`argument "base" must be an absolute URL, such as https://example.com/page`))
	}
	input, err = decode(input, contentType)
	if err != nil || plain {
		return input, err
	}
	page, err := html.Parse(bytes.NewReader(input))
	if err != nil {
		return nil, fmt.Errorf("the page cannot be parsed: %w", err)
	}
	visible, err := copyVisible(page, base, len(input))
	if err != nil {
		return nil, err
	}
	return markdown.ConvertNode(visible)
}

func decode(input []byte, contentType string) ([]byte, error) {
	if contentType != "" && !strings.Contains(contentType, "/") {
		if known, _ := charset.Lookup(contentType); known == nil {
			return nil, sdk.BadArgs(errors.New(`argument "charset" must be a Content-Type, ` +
				`such as "text/html; charset=euc-kr", or an encoding's name`))
		}
		contentType = "text/html; charset=" + contentType
	}
	valid := utf8.Valid(input)
	if !valid || contentType != "" {
		// Valid UTF-8 outranks a meta tag, which outlives a page's conversion, and
		// the library's default. ISO-2022-JP is the exception: it is all ASCII.
		encoding, name, certain := charset.DetermineEncoding(input, contentType)
		if !valid || certain && name != "utf-8" || name == "iso-2022-jp" {
			if name == "utf-8" {
				encoding, _ = charset.Lookup(name) // the detected one passes invalid bytes on
			}
			var err error
			input, err = encoding.NewDecoder().Bytes(input)
			if err != nil {
				return nil, fmt.Errorf("decoding %s: %w", name, err)
			}
		}
	}
	return bytes.TrimPrefix(input, []byte("\uFEFF")), nil
}
