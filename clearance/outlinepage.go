package clearance

import (
	"slices"

	"quarantine.example/quarantine/clearance/rawjson"
)

// Size returns the size of o once it is filled, given what each field takes.
func (o Outline) Size(sizeOf func(Field) int) int {
	size := len(o.skeleton)
	for _, f := range o.Fields {
		size += sizeOf(f)
	}
	return size
}

// Split cuts output into JSON texts of the same shape, whose outlines each have a size of about limit at most.
// Every value is in exactly one of them. It cuts only inside an array or object that is too large by itself,
// and never inside a field. For anything but JSON it returns nil.
func (c Contract) Split(output []byte, limit int, sizeOf func(Field) int) [][]byte {
	v, err := rawjson.Parse(output)
	if err != nil {
		return nil
	}
	return splitter{c.words, limit, sizeOf}.split(v, c.root, limit)
}

type splitter struct {
	words  map[string]bool
	limit  int
	sizeOf func(Field) int
}

// An item is an element of an array, or a member of an object.
type item struct {
	head  []byte // what comes before value: a member's key, or all the members that share one field
	value rawjson.Value
	rule  *rule
	size  int
}

func (s splitter) item(head []byte, v rawjson.Value, r *rule) item {
	var o Outline
	o.walk(v, r, s.words)
	return item{head, v, r, len(head) + o.Size(s.sizeOf) + len(",")}
}

// divisible reports whether the outline goes into v. A place with a type
// of its own is left whole, since a part could fit it where the whole does not.
func divisible(v rawjson.Value, r *rule) bool {
	if r == nil || r.typ != nil {
		return false
	}
	return v.Kind() == rawjson.Array && r.each != nil || v.Kind() == rawjson.Object && len(r.members) > 0
}

// members returns an object's items. The small ones come first, so that a list's total is on its first page.
func (s splitter) members(v rawjson.Value, r *rule) []item {
	var small, large []item
	var other []byte
	for name, member := range v.Members() {
		head := slices.Concat(name.Raw(), []byte(":"))
		if !r.names(name.Str(), s.words) {
			other = append(append(append(other, ','), head...), member.Raw()...)
		} else if it := s.item(head, member, r.members[name.Str()]); it.size > s.limit {
			large = append(large, it)
		} else {
			small = append(small, it)
		}
	}
	if other != nil {
		small = append(small, item{head: other[1:], size: len(otherKeys) + s.sizeOf(Field{Text: other})})
	}
	return append(small, large...)
}

// split returns v in parts, of which the first has this much room.
func (s splitter) split(v rawjson.Value, r *rule, room int) [][]byte {
	if !divisible(v, r) {
		return [][]byte{v.Raw()}
	}
	p := packer{brackets: "{}", limit: s.limit, room: room}
	if v.Kind() == rawjson.Object {
		for _, it := range s.members(v, r) {
			s.pack(&p, it)
		}
		return p.close()
	}
	p.brackets = "[]"
	for element := range v.Elements() {
		s.pack(&p, s.item(nil, element, r.each))
	}
	return p.close()
}

func (s splitter) pack(p *packer, it item) {
	if it.size <= s.limit || !divisible(it.value, it.rule) {
		p.add(it.head, it.value.Raw(), it.size)
		return
	}
	if p.room < s.limit/2 {
		p.turn()
	}
	for _, part := range s.split(it.value, it.rule, p.room) {
		p.add(it.head, part, p.room)
		p.turn()
	}
}

// A packer fills arrays or objects, one after another.
type packer struct {
	brackets    string
	limit, room int
	open        []byte
	done        [][]byte
}

func (p *packer) add(head, value []byte, size int) {
	if size > p.room {
		p.turn()
	}
	if p.open == nil {
		p.open = []byte{p.brackets[0]}
	} else {
		p.open = append(p.open, ',')
	}
	p.open = append(append(p.open, head...), value...)
	p.room -= size
}

// turn ends the part that is open, if it holds anything.
func (p *packer) turn() {
	if p.open != nil {
		p.done = append(p.done, append(p.open, p.brackets[1]))
		p.open, p.room = nil, p.limit
	}
}

func (p *packer) close() [][]byte {
	p.turn()
	if p.done == nil {
		return [][]byte{[]byte(p.brackets)}
	}
	return p.done
}
