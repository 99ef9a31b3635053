// Package setup puts quarantine between a person's MCP clients and their
// servers by editing the clients' settings in place, and takes it out again.
package setup

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/aymanbagabas/go-udiff"
)

// Options say what Run does.
type Options struct {
	Binary     string // the absolute path that clients will run
	StateDir   string // backups go under it
	PolicyFile string
	ConfigFile string // the only client file to change; "" for all that are found
	Undo       bool
	DryRun     bool
	Out        io.Writer
	// Confirm asks the person. If it is nil there is nobody to ask, and nothing changes.
	Confirm func(question string) bool
}

// ErrUnconfirmed means that there are changes to make and nobody to ask.
var ErrUnconfirmed = errors.New("nothing was changed, because there is no terminal to ask on: run it again with --yes")

// Run shows what it would change, asks, and changes it. A file that it cannot
// change does not stop the others, and is named in the error.
func Run(o Options) error {
	p := planner{o, backupsIn(o.StateDir)}
	changes, err := p.plan()
	if err != nil {
		return err
	}
	var failures []error
	fail := func(c change, err error) {
		failures = append(failures, fmt.Errorf("%s was left alone: %s", printable(c.Path), printable(err.Error())))
	}
	for _, c := range changes {
		if c.err != nil {
			fail(c, c.err)
		} else {
			c.show(o.Out)
		}
	}
	switch {
	case len(changes) == 0:
		fmt.Fprintln(o.Out, "Found no MCP client settings. Name a file with --config-file.")
		return nil
	case !slices.ContainsFunc(changes, change.differs):
		fmt.Fprintln(o.Out, "Nothing to change.")
		return errors.Join(failures...)
	case o.DryRun:
		fmt.Fprintln(o.Out, "Dry run: nothing was changed.")
		return errors.Join(failures...)
	case o.Confirm == nil:
		return errors.Join(append(failures, ErrUnconfirmed)...)
	}
	if confirmed := o.Confirm("Make these changes?"); !confirmed {
		fmt.Fprintln(o.Out, "Nothing was changed.")
		return errors.Join(failures...)
	}
	var restart []string
	for _, c := range changes {
		if c.differs() {
			if c.err = p.apply(c); c.err != nil {
				fail(c, c.err)
				continue
			}
			fmt.Fprintln(o.Out, "Changed", printable(c.Path))
			if c.Role != policyFile && !slices.Contains(restart, string(c.Client)) {
				restart = append(restart, string(c.Client))
			}
		}
		if o.Undo && c.err == nil {
			os.Remove(p.backups.fileFor(c.target))
		}
	}
	if len(restart) > 0 {
		fmt.Fprintf(o.Out, "Restart for this to take effect: %s.\n", strings.Join(restart, ", "))
		if !o.Undo {
			fmt.Fprintln(o.Out, "`quarantine status` shows what is guarded, "+
				"and `quarantine init --undo` takes this back.")
		}
	}
	return errors.Join(failures...)
}

func (c change) show(out io.Writer) {
	if !c.differs() && len(c.notes) == 0 {
		return
	}
	fmt.Fprintf(out, "%s: %s\n", c.Client, printable(c.Path))
	for _, note := range c.notes {
		fmt.Fprintf(out, "  %s\n", printable(note))
	}
	if c.shared && c.backup != nil && c.differs() {
		fmt.Fprintln(out, "  this project file will name a path on this machine: "+
			"keep the change out of version control")
	}
	for line := range strings.Lines(udiff.Unified("before", "after", string(c.before), string(c.after))) {
		fmt.Fprintln(out, printable(strings.TrimRight(line, "\r\n")))
	}
	fmt.Fprintln(out)
}

// printable spells out the characters that would act on a terminal or hide in it.
func printable(s string) string {
	var out strings.Builder
	for _, r := range s {
		if r == '\t' || unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}

// Binary gives the path that clients should run. It prefers the name on PATH,
// which a package manager keeps across upgrades while the file behind it moves.
func Binary() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("finding this program's path: %w", err)
	}
	linked, err := exec.LookPath("quarantine")
	if err == nil && filepath.IsAbs(linked) && resolve(linked) == resolve(self) {
		return linked, nil
	}
	return self, nil
}
