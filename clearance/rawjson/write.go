package rawjson

import "github.com/go-json-experiment/json/jsontext"

// AppendString appends text as a JSON string. Invalid UTF-8 becomes U+FFFD.
func AppendString[T ~string | ~[]byte](dst []byte, text T) []byte {
	dst, _ = jsontext.AppendQuote(dst, text)
	return dst
}

// AppendEscaped is AppendString without the quotes. dst must not be empty.
func AppendEscaped[T ~string | ~[]byte](dst []byte, text T) []byte {
	last := len(dst) - 1
	kept := dst[last] // the opening quote lands here, which saves moving the text
	dst = AppendString(dst[:last], text)
	dst[last] = kept
	return dst[:len(dst)-1]
}

// AppendComma appends the comma due before a member or an element, if one is.
func AppendComma(dst []byte) []byte {
	if last := dst[len(dst)-1]; last != '{' && last != '[' {
		return append(dst, ',')
	}
	return dst
}

// AppendName starts a member of the object that dst ends in.
func AppendName[T ~string | ~[]byte](dst []byte, name T) []byte {
	return append(AppendString(AppendComma(dst), name), ':')
}

// An Edit replaces the value At with the JSON With.
type Edit struct {
	At   Value
	With []byte
}

// Splice returns v with the edits made and every other byte unchanged. The
// edits must lie inside v, in order, and not overlap.
func Splice(v Value, edits ...Edit) []byte {
	raw := v.Raw()
	if len(edits) == 0 {
		return raw
	}
	out := make([]byte, 0, len(raw))
	done := 0
	for _, e := range edits {
		start := e.At.Offset() - v.Offset()
		out = append(out, raw[done:start]...)
		out = append(out, e.With...)
		done = start + len(e.At.Raw())
	}
	return append(out, raw[done:]...)
}

// A Member is a name and its value as JSON.
type Member struct {
	Name  string
	Value []byte
}

// With returns the object v with each of set in place of the member of that
// name, or added to it. A nil Value removes the member. An absent v counts as {}.
func With(v Value, set ...Member) []byte {
	out := append(make([]byte, 0, len(v.Raw())+64), '{')
next:
	for name, member := range v.Members() {
		for _, m := range set {
			if m.Name == string(name.Text()) {
				continue next
			}
		}
		out = AppendComma(out)
		out = append(out, name.Raw()...)
		out = append(out, ':')
		out = append(out, member.Raw()...)
	}
	for _, m := range set {
		if m.Value != nil {
			out = AppendName(out, m.Name)
			out = append(out, m.Value...)
		}
	}
	return append(out, '}')
}

// Canonical rewrites valid JSON as RFC 8785 does, but leaves integers exact.
func Canonical(data []byte) []byte {
	out := jsontext.Value(data).Clone()
	if out.Format(jsontext.AllowInvalidUTF8(true), jsontext.ReorderRawObjects(true),
		jsontext.CanonicalizeRawFloats(true), jsontext.PreserveRawStrings(false)) != nil {
		return data
	}
	return out
}
