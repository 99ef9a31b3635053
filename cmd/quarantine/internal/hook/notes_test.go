package hook

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestAListOfFilesIsReadWithOldBlankAndDamagedLines(t *testing.T) {
	home := t.TempDir()
	n := notes{home, filepath.Join(home, "hook", "own"), filepath.Join(home, "hook", "shared")}
	sealed, err := n.sealed([]string{"/new"})
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		added string
		want  []string
	}{
		{"\n\n", nil},
		{"/old\n" + sealed, []string{"/new", "/old"}},
		{sealed[:30], []string{anyFile, "/new", "/old"}},
	} {
		if err := appendTo(n.base+".files", step.added); err != nil {
			t.Fatal(err)
		}
		if got := n.outsideFiles(); !slices.Equal(got, step.want) {
			t.Errorf("got %q, want %q", got, step.want)
		}
	}
}

func TestAListOfFilesThatCannotBeReadCoversEveryFile(t *testing.T) {
	home := t.TempDir()
	n := notes{home, filepath.Join(home, "own"), filepath.Join(home, "shared")}
	if err := os.Mkdir(n.shared+".files", 0o700); err != nil {
		t.Fatal(err)
	}
	if got := n.outsideFiles(); !slices.Equal(got, []string{anyFile}) {
		t.Errorf("got %q", got)
	}
}
