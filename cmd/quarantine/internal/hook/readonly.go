package hook

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxScript bounds what is parsed, since the parser recurses. A longer script is taken to act.
const maxScript = 64 << 10

func parseScript(script string) (*syntax.File, bool) {
	if len(script) > maxScript {
		return nil, false
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	return file, err == nil
}

// onlyReads reports whether a script plainly changes nothing and sends nothing:
// known commands with literal arguments, joined by pipes and lists.
func onlyReads(script, dir string) bool {
	file, ok := parseScript(script)
	// The parser and the shell treat carriage returns and NULs differently.
	if !ok || len(file.Stmts) == 0 || strings.ContainsAny(script, "\r\x00") {
		return false
	}
	dirs := []string{dir}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch n := node.(type) {
		case nil, *syntax.File, *syntax.BinaryCmd, *syntax.Word, *syntax.Lit:
		case *syntax.SglQuoted:
			ok = ok && !n.Dollar
		case *syntax.DblQuoted:
			ok = ok && !n.Dollar
		case *syntax.Stmt:
			ok = ok && !n.Background && !n.Coprocess && !n.Disown
		case *syntax.Redirect:
			ok = ok && harmlessRedirect(n)
		case *syntax.CallExpr:
			args, open := literals(n.Args)
			ok = ok && len(args) > 0 && reads(args, open)
			if ok && args[0] == "cd" {
				dirs, ok = dirsAfterCd(dirs, args[1:])
				ok = ok && !open
			}
			ok = ok && (args[0] != "git" || !slices.ContainsFunc(dirs, inBareRepository))
		default:
			ok = false
		}
		return ok
	})
	return ok
}

func harmlessRedirect(r *syntax.Redirect) bool {
	target := r.Word.Lit()
	switch {
	case r.N != nil && r.N.Value != "1" && r.N.Value != "2":
		return false
	case r.Op == syntax.DplOut:
		return target == "1" || target == "2"
	}
	return (r.Op == syntax.RdrOut || r.Op == syntax.RdrAll || r.Op == syntax.RdrIn) && target == "/dev/null"
}

// literals returns words without their quotes.
// open says that the shell could expand one to something else, such as a flag.
func literals(words []*syntax.Word) (args []string, open bool) {
	for _, word := range words {
		text := unquote(word.Parts, func(syntax.WordPart) string { return "" })
		for _, part := range word.Parts {
			if lit, ok := part.(*syntax.Lit); ok {
				braces := strings.Contains(lit.Value, "{") &&
					(strings.Contains(text, ",") || strings.Contains(text, ".."))
				glob := strings.ContainsAny(lit.Value, "*?[") && strings.IndexAny(text, "*?[-") == 0
				open = open || braces || glob
			}
		}
		args = append(args, text)
	}
	return args, open
}

// unquote joins a word's parts, with expand's value for each that is not literal.
func unquote(parts []syntax.WordPart, expand func(syntax.WordPart) string) string {
	var b strings.Builder
	for _, part := range parts {
		switch p := part.(type) {
		case *syntax.Lit:
			for i := 0; i < len(p.Value); i++ {
				if p.Value[i] == '\\' && i+1 < len(p.Value) {
					i++
				}
				b.WriteByte(p.Value[i])
			}
		case *syntax.SglQuoted:
			b.WriteString(p.Value)
		case *syntax.DblQuoted:
			for _, inner := range p.Parts {
				if lit, ok := inner.(*syntax.Lit); ok {
					b.WriteString(strings.NewReplacer(`\"`, `"`, `\\`, `\`, `\$`, `$`, "\\`", "`").Replace(lit.Value))
				} else {
					b.WriteString(expand(inner))
				}
			}
		default:
			b.WriteString(expand(part))
		}
	}
	return b.String()
}

// reads reports whether one command only reads, whatever files it names.
func reads(command []string, open bool) bool {
	name, args := command[0], command[1:]
	has := func(prefixes ...string) bool {
		return slices.ContainsFunc(args, func(arg string) bool { return startsWith(arg, prefixes...) })
	}
	flagsIn := func(letters string) bool {
		return !slices.ContainsFunc(args, func(arg string) bool {
			return strings.HasPrefix(arg, "-") && strings.Trim(arg[1:], letters) != ""
		})
	}
	if runtime.GOOS == "windows" && (open || has("//", `\\`)) { // a path on another machine
		return false
	}
	switch name {
	case "ls", "cat", "head", "tail", "wc", "pwd", "cd", "echo", "true", "false",
		"which", "whoami", "id", "uname", "basename", "dirname",
		"realpath", "readlink", "stat", "du", "df", "cut", "tr", "nl", "tac",
		"comm", "cmp", "diff", "jq", "sha256sum", "shasum", "sleep":
		return true
	case "grep", "egrep", "fgrep": // some clients put ugrep, which can run filters, in its place
		return !has("--filter", "--pager", "--view", "--config", "--save", "---", "-Q", "--query")
	}
	if open {
		return false
	}
	switch name {
	case "rg":
		return !has("--pre", "--hostname-bin")
	case "find":
		return !has("-exec", "-ok", "-delete", "-rm", "-fprint", "-fls")
	case "sort":
		return flagsIn("bdfhnruVk0123456789,.")
	case "uniq": // an operand may be a file to write
		isOperand := func(arg string) bool { return len(arg) < 2 || arg[0] != '-' }
		return flagsIn("cdiu") && !slices.ContainsFunc(args, isOperand)
	case "sed": // only to print a range of lines
		return len(args) >= 2 && args[0] == "-n" && strings.TrimLeft(args[1], "0123456789,$") == "p" &&
			!slices.ContainsFunc(args[2:], func(arg string) bool { return strings.HasPrefix(arg, "-") })
	case "git":
		return !has("--ou", "--ext", "--textc", "--show-sig", "--help") && readsRepository(args)
	}
	return false
}

func readsRepository(args []string) bool {
	if len(args) > 0 && args[0] == "--no-pager" {
		args = args[1:]
	}
	if len(args) == 0 {
		return false
	}
	switch args[0] {
	case "status", "diff", "log", "show", "blame", "rev-parse", "ls-files", "ls-tree", "merge-base", "shortlog":
		return true
	case "branch", "remote", "tag":
		return !slices.ContainsFunc(args[1:], func(arg string) bool {
			return !slices.Contains([]string{"-a", "-r", "-v", "-vv", "--all", "--list", "--show-current"}, arg)
		})
	}
	return false
}

// dirsAfterCd adds the folders that cd may lead to. It keeps the old ones, since cd may fail or be skipped.
func dirsAfterCd(dirs, args []string) ([]string, bool) {
	if len(args) != 1 || strings.HasPrefix(args[0], "-") || strings.ContainsAny(args[0], "*?[") || len(dirs) > 16 {
		return dirs, false
	}
	for _, dir := range dirs {
		if next := filepath.Clean(absolute(dir, args[0])); !slices.Contains(dirs, next) {
			dirs = append(dirs, next)
		}
	}
	return dirs, true
}

// inBareRepository reports whether git would take its settings, which can name
// commands to run, from plain files that may have come with a stranger's checkout.
func inBareRepository(dir string) bool {
	for dir = realPath(dir); ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, "HEAD")); err == nil {
			return true
		}
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil || dir == filepath.Dir(dir) {
			return false
		}
	}
}
