package main

import (
	"context"
	"os"
)

func pollable(f *os.File) (_ *os.File, restore func()) { return f, func() {} }

// watchParent has nothing to do: a pipe is not inherited unasked, so it closes with the client.
func watchParent(context.Context, func()) {}
