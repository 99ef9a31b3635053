// Package memory provides linear memories that start from an image and can be
// put back to it.
//
// On Linux an image is a file in memory that each Linear maps copy-on-write,
// and a reset rewrites only the pages that the kernel shows to be private.
// Elsewhere a reset copies the whole image.
package memory

// Max is the most that a Linear can hold.
const Max = 1 << 30

// keep is the most that a Linear holds on to beyond its image, so that the next
// call of a similar size takes no page faults.
const keep = 16 << 20

// An Image is a memory's content at one moment. It must outlive its Linears.
type Image struct {
	data []byte
	file *file // nil where the image is copied instead
}

// NewImage saves a copy of data, whose size is a whole number of Wasm pages.
func NewImage(data []byte) *Image {
	if f, view := newFile(data); f != nil {
		return &Image{data: view, file: f}
	}
	return NewCopiedImage(data)
}

// NewCopiedImage is NewImage as it works on every system.
func NewCopiedImage(data []byte) *Image { return &Image{data: append([]byte{}, data...)} }

// Size is the image's size in bytes.
func (i *Image) Size() int { return len(i.data) }

// Close frees the image.
func (i *Image) Close() {
	if i.file != nil {
		i.file.close(i.data)
	}
}

// A Linear is one instance's memory. Bytes past its size are always zero.
type Linear struct {
	image   *Image
	space   space
	size    int
	peak    int    // the most that may be resident
	scratch []byte // for the file's use
}

// New returns a memory that holds the image.
func New(image *Image) (*Linear, error) {
	l := &Linear{image: image, size: image.Size(), peak: image.Size()}
	err := l.space.extend(l.size)
	if err == nil && image.file != nil {
		err = image.file.mapOver(l.Bytes())
	} else if err == nil {
		copy(l.Bytes(), image.data)
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// Bytes is the memory's content, until the next Grow or Reset.
func (l *Linear) Bytes() []byte { return l.space.bytes[:l.size:l.size] }

// Grow extends the memory with zeros to size bytes, at most Max.
func (l *Linear) Grow(size int) error {
	if err := l.space.extend(size); err != nil {
		return err
	}
	l.size, l.peak = size, max(l.peak, size)
	return nil
}

// Swollen reports whether the memory holds on to pages beyond its image.
func (l *Linear) Swollen() bool { return l.peak > l.image.Size() }

// Huge reports whether Reset will give back all that is beyond the image.
func (l *Linear) Huge() bool { return l.size > l.image.Size()+keep }

// QuickReset reports whether Reset costs less than waking a goroutine for it.
func (l *Linear) QuickReset() bool {
	const little = 256 << 10
	return l.size <= little || l.image.file != nil && l.size <= l.image.Size()+little
}

// Reset puts back the image's content and size. After an error the memory must not be used.
func (l *Linear) Reset() error {
	if l.Huge() {
		if err := l.space.discard(l.image.Size(), l.size); err != nil {
			return err
		}
		l.size, l.peak = l.image.Size(), l.image.Size()
	}
	if l.image.file == nil {
		l.restore(0, l.size)
	} else if err := l.restoreWritten(); err != nil {
		return err
	}
	l.size = l.image.Size()
	return nil
}

func (l *Linear) restore(from, to int) {
	part := l.space.bytes[from:to]
	if from < l.image.Size() {
		part = part[copy(part, l.image.data[from:]):]
	}
	clear(part)
}

// Extract returns a copy of a part of the memory, which is fit only for Reset
// afterwards. A large part is given back to the system as it is copied, so
// that it is never resident twice.
func (l *Linear) Extract(from, to int) ([]byte, error) {
	const step = 4 << 20
	out := make([]byte, to-from)
	for at := from; at < to; {
		next := min(to, at/step*step+step)
		copy(out[at-from:], l.space.bytes[at:next])
		if next-at == step && at >= l.image.Size() {
			if err := l.space.discard(at, next); err != nil {
				return nil, err
			}
		}
		at = next
	}
	return out, nil
}

// Close frees the memory.
func (l *Linear) Close() { l.space.free() }
