// Package sandboxtest makes guests for tests. They are WASI commands of a
// hundred bytes or so, and load in a millisecond.
package sandboxtest

import (
	"strings"

	"quarantine.example/quarantine/host/internal/sandbox/internal/asm"
)

// Every guest here has these functions, and this layout of memory.
const (
	fdRead = iota
	fdWrite
	procExit
	start
)

const (
	vectorAt   = 0 // one buffer's address and size
	movedAt    = 8
	textAt     = 16
	bufferSize = 60_000
)

func command(text, code string) []byte {
	io := strings.Repeat(asm.I32, 4)
	exit := asm.WASI("proc_exit", asm.I32)
	exit.Results = ""
	return asm.Module{
		Funcs: []asm.Func{asm.WASI("fd_read", io), asm.WASI("fd_write", io), exit, {Name: "_start", Code: code}},
		Data:  strings.Repeat("\x00", textAt) + text,
	}.Bytes()
}

// transfer reads or writes at textAt. size is code that pushes the number of bytes.
func transfer(function, fd int, size string) string {
	return asm.Const(vectorAt, textAt) + asm.Store + asm.Const(vectorAt+4) + size + asm.Store +
		asm.Const(fd, vectorAt, 1, movedAt) + asm.Call(function) + asm.Drop
}

func write(fd, size int) string { return transfer(fdWrite, fd, asm.Const(size)) }

// Echo copies its input to its output.
func Echo() []byte {
	moved := asm.Const(movedAt) + asm.Load
	return command(
		"",
		asm.Loop+transfer(fdRead, 0, asm.Const(bufferSize))+transfer(fdWrite, 1, moved)+moved+asm.BrIf(0)+asm.End,
	)
}

// Print ignores its input and outputs text.
func Print(text string) []byte { return command(text, write(1, len(text))) }

// Trap writes marker to its standard error and output, then crashes.
func Trap(marker string) []byte {
	return command(marker, write(2, len(marker))+write(1, len(marker))+asm.Unreachable)
}

// Fail writes marker to its standard error and output, then exits with status 1.
func Fail(marker string) []byte {
	return command(marker, write(2, len(marker))+write(1, len(marker))+asm.Const(1)+asm.Call(procExit))
}

// Blame writes its input to its standard error, and exits with the status that blames its arguments.
// Unless it always does, it succeeds when it has no input.
func Blame(always bool) []byte {
	moved := asm.Const(movedAt) + asm.Load
	status := asm.Const(64)
	if !always {
		status += asm.Const(0) + moved + "\x1b" // select
	}
	return command("", transfer(fdRead, 0, asm.Const(bufferSize))+transfer(fdWrite, 2, moved)+status+asm.Call(procExit))
}

// Loop runs until its fuel is gone.
func Loop() []byte { return command("", asm.Forever("")) }

// Recurse calls itself until its stack overflows.
func Recurse() []byte { return command("", asm.Call(start)) }

// Grow asks for memory without end.
func Grow() []byte { return command("", asm.Forever(asm.Const(16)+asm.MemoryGrow+asm.Drop)) }

// Flood writes output without end.
func Flood() []byte { return command("", asm.Forever(write(1, bufferSize))) }
