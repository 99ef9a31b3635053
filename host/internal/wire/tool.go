package wire

import (
	"bytes"
	"slices"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/clearance/words"
)

// StructuredContent is the role of a tool result's structured data.
var StructuredContent = words.Of("structuredContent")

func toolResult(d *Draft, v rawjson.Value) emit {
	content, structured := v.Get("content"), v.Get("structuredContent")
	if v.Kind() != rawjson.Object || given(content) && content.Kind() != rawjson.Array {
		return nil
	}
	d.ToolResult, d.IsError = true, v.Get("isError").True()
	has := given(structured)
	pipe := has && d.options.Structured == Pipe && !d.IsError
	var twins []rawjson.Value
	if has && d.options.Structured != Keep {
		d.Moved, twins = true, repeats(content, structured)
	}
	var blocks []emit
	for block := range content.Elements() {
		_, twin := slices.BinarySearchFunc(twins, block, byOffset)
		if pipe && twin && block.Get("type").Str() == "text" {
			d.block++
			continue
		}
		blocks = append(blocks, d.contentBlock(block, placing{}, !d.IsError && !pipe))
		if d.err != nil {
			return nil
		}
	}
	var kept emit
	var p *Part
	switch {
	case has && d.options.Structured == Keep:
		p, kept = d.bare(StructuredContent, clearance.FreeText, rawValue, structured)
	case pipe, has && len(twins) == 0:
		p = d.add(&Part{Value: structured, Role: StructuredContent, Piped: pipe || len(blocks) == 0 && !d.IsError})
	}
	blocks = append(blocks, func(w *writer) {
		placing{}.part(w, p, nil)
		placing{}.text(w, w.Notices, nil)
	})
	return func(w *writer) {
		w.write(`{"content":`)
		list(blocks...)(w)
		w.member("structuredContent", kept)
		if d.IsError || w.IsError {
			w.write(`,"isError":true`)
		} else if v.Get("isError").Kind() == rawjson.Bool {
			w.write(`,"isError":false`)
		}
		w.write("}")
	}
}

func byOffset(a, b rawjson.Value) int { return a.Offset() - b.Offset() }

// repeats returns the blocks of content that together hold the same data as
// structured, either of them perhaps under one wrapping key.
func repeats(content, structured rawjson.Value) []rawjson.Value {
	blocks := slices.Collect(content.Elements())
	inner := unwrapped(structured)
	const ends = 8 // looking only at the first and last few keeps this linear
	for i, block := range blocks {
		if (i < ends || i >= len(blocks)-ends) && holds(block, structured, inner) {
			return []rawjson.Value{block}
		}
	}
	if inner.Kind() != rawjson.Array || inner.Len() != len(blocks) {
		return nil
	}
	i := 0
	for element := range inner.Elements() { // a list, one block to an element
		if !rawjson.Equal(blocks[i], element) && !holds(blocks[i], element) {
			return nil
		}
		i++
	}
	return blocks
}

func holds(block rawjson.Value, candidates ...rawjson.Value) bool {
	text := block.Get("text")
	if block.Get("type").Str() != "text" || text.Kind() != rawjson.String {
		return false
	}
	if slices.ContainsFunc(candidates, func(c rawjson.Value) bool { return rawjson.Equal(text, c) }) {
		return true
	}
	decoded := text.Text()
	spells := func(c rawjson.Value) bool { return c.Exists() && bytes.Equal(decoded, c.Raw()) }
	if slices.ContainsFunc(candidates, spells) {
		return true
	}
	parsed, err := rawjson.Parse(decoded)
	return err == nil && (rawjson.Equal(unwrapped(parsed), candidates[0]) ||
		slices.ContainsFunc(candidates, func(c rawjson.Value) bool { return rawjson.Equal(parsed, c) }))
}

// unwrapped returns the only member of an object that has just one.
func unwrapped(v rawjson.Value) (only rawjson.Value) {
	for _, member := range v.Members() {
		if only.Exists() {
			return rawjson.Value{}
		}
		only = member
	}
	return only
}

// Own returns a tool result of the host's own making. Its content is all that its filling holds.
func Own(id string, modern bool) *Draft {
	return &Draft{ToolResult: true, id: id, member: "result", body: func(w *writer) {
		w.write(`{"content":[`)
		for _, fill := range w.Parts {
			placing{}.text(w, fill.all(), nil)
		}
		placing{}.text(w, w.Notices, nil)
		w.write("]")
		if w.IsError {
			w.write(`,"isError":true`)
		}
		if modern {
			w.write(`,"resultType":"complete"`)
		}
		w.write("}")
	}}
}
