package meter

import (
	"encoding/binary"
	"fmt"
	"math"
)

// A refusal unwinds the pass. Rewrite turns it back into an error.
type refusal struct{ error }

func refuse(format string, args ...any) { panic(refusal{fmt.Errorf(format, args...)}) }

func malformed(what string) { refuse("it is not valid WebAssembly: %s", what) }

// A reader consumes the binary format, refusing what is cut short or out of range.
type reader struct {
	data []byte
	pos  int
}

func (r *reader) done() bool { return r.pos == len(r.data) }

func (r *reader) byte() byte {
	if r.pos >= len(r.data) {
		malformed("it is cut short")
	}
	r.pos++
	return r.data[r.pos-1]
}

func (r *reader) bytes(n uint32) []byte {
	if uint64(n) > uint64(len(r.data)-r.pos) {
		malformed("it is cut short")
	}
	r.pos += int(n)
	return r.data[r.pos-int(n) : r.pos]
}

// sized reads a length and that many bytes.
func (r *reader) sized() []byte { return r.bytes(r.u32()) }

func (r *reader) u32() uint32 {
	v, n := binary.Uvarint(r.data[r.pos:])
	if n <= 0 || n > binary.MaxVarintLen32 || v > math.MaxUint32 {
		malformed("a bad integer")
	}
	r.pos += n
	return uint32(v)
}

func (r *reader) signed(bits int) int64 {
	var v int64
	for shift := 0; shift < bits; shift += 7 {
		b := r.byte()
		v |= int64(b&0x7F) << shift
		if b >= 0x80 {
			continue
		}
		if spare := 64 - shift - 7; spare > 0 {
			v = v << spare >> spare
		} else if b != 0 && b != 0x7F {
			break
		}
		if high := v >> (bits - 1); high == 0 || high == -1 {
			return v
		}
		break
	}
	malformed("a bad integer")
	return 0
}

// count reads how many of something follow.
func (r *reader) count(what string, limit uint32) uint32 {
	n := r.u32()
	if n > limit {
		refuse("it has %d %s, and the limit is %d", n, what, limit)
	}
	return n
}

// index reads a reference to one of n things. Checking it here is what keeps
// the things that the pass adds out of a guest's reach.
func (r *reader) index(what string, n int) uint32 {
	i := r.u32()
	if uint64(i) >= uint64(n) {
		malformed("it refers to a missing " + what)
	}
	return i
}

func (r *reader) valueType() byte {
	t := r.byte()
	if t < typeF64 || t > typeI32 {
		refuse("it uses value type %#x, and only i32, i64, f32 and f64 are offered: "+
			"build it without SIMD or reference values", t)
	}
	return t
}

func appendU32(b []byte, v uint32) []byte { return binary.AppendUvarint(b, uint64(v)) }

func appendSigned(b []byte, v int64) []byte {
	for v < -64 || v > 63 {
		b = append(b, byte(v)|0x80)
		v >>= 7
	}
	return append(b, byte(v)&0x7F)
}

func appendSized[T string | []byte](b []byte, data T) []byte {
	return append(appendU32(b, uint32(len(data))), data...)
}

// A vector is a section's entries, ready to be written.
type vector struct {
	n    uint32
	data []byte
}

func (v *vector) add(entry []byte) {
	v.n++
	v.data = append(v.data, entry...)
}

func (v *vector) appendTo(b []byte, section byte) []byte {
	count := appendU32(nil, v.n)
	b = appendU32(append(b, section), uint32(len(count)+len(v.data)))
	b = append(b, count...)
	return append(b, v.data...)
}
