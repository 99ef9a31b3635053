// Package html is the guest that turns a web page into Markdown, without the
// parts that its markup hides from a person.
//
// It makes one pass over x/net/html's tokens. That package's parser would take
// three times as long, and refuses pages nested deeper than 512 elements.
package html

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"

	"quarantine.example/quarantine/guests/internal/arguments"
)

// Run converts input to Markdown. The argument base is the page's URL and
// charset its Content-Type. With plain, it only decodes input to UTF-8.
func Run(input, args []byte) ([]byte, error) {
	var (
		base, contentType string
		plain             bool
	)
	err := arguments.Parse(args, arguments.String("base", &base), arguments.String("charset", &contentType), arguments.Bool("plain", &plain))
	if err != nil {
		return nil, err
	}
	m := newMarkdown(len(input))
	if base != "" && !m.setBase(base) {
		return nil, errors.New(`argument "base" must be an absolute URL, such as https://example.com/page`)
	}
	if input, err = decode(input, contentType); err != nil || plain {
		return input, err
	}
	walk(input, m)
	return m.finish(), nil
}

func decode(input []byte, contentType string) ([]byte, error) {
	if contentType != "" && !strings.Contains(contentType, "/") {
		if known, _ := charset.Lookup(contentType); known == nil {
			return nil, errors.New(`argument "charset" must be a Content-Type, such as "text/html; charset=euc-kr", or an encoding's name`)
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
			if input, err = encoding.NewDecoder().Bytes(input); err != nil {
				return nil, fmt.Errorf("decoding %s: %w", name, err)
			}
		}
	}
	return bytes.TrimPrefix(input, []byte("\uFEFF")), nil
}
