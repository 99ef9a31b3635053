package memory

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

const page = 64 << 10

func eachKind(t *testing.T, test func(t *testing.T, l *Linear, content []byte)) {
	content := make([]byte, 20*page)
	for i := range content[:7*page] {
		content[i] = byte(i % 251)
	}
	for name, newImage := range map[string]func([]byte) *Image{"best": NewImage, "copied": NewCopiedImage} {
		t.Run(name, func(t *testing.T) {
			image := newImage(content)
			defer image.Close()
			t.Log("copy-on-write:", image.file != nil)
			l, err := New(image)
			if err != nil {
				t.Fatal(err)
			}
			defer l.Close()
			test(t, l, content)
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestResetLeavesNoTrace(t *testing.T) {
	eachKind(t, func(t *testing.T, l *Linear, content []byte) {
		random := rand.New(rand.NewPCG(1, 2))
		for _, more := range []int{0, page, keep + 9*page, 0, 3 * page, keep + 20*page, keep} {
			if !bytes.Equal(l.Bytes(), content) {
				t.Fatal("the memory differs from its image")
			}
			must(t, l.Grow(len(content)+more))
			b := l.Bytes()
			if bytes.Count(b[len(content):], []byte{0}) != more {
				t.Fatal("new memory is not zero")
			}
			for range 300 {
				b[random.IntN(len(b))]++
			}
			b[0], b[len(b)-1] = 0xFF, 0xFF
			must(t, l.Reset())
		}
	})
}

func TestExtract(t *testing.T) {
	eachKind(t, func(t *testing.T, l *Linear, content []byte) {
		const size = 14 << 20
		must(t, l.Grow(size))
		_, _ = rand.NewChaCha8([32]byte{}).Read(l.Bytes())
		want := bytes.Clone(l.Bytes()[:size-5])
		got, err := l.Extract(0, size-5)
		must(t, err)
		must(t, l.Reset())
		if !bytes.Equal(got, want) || !bytes.Equal(l.Bytes(), content) {
			t.Error("the copy or the memory is wrong")
		}
	})
}
