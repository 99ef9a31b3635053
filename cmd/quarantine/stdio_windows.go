package main

import (
	"context"
	"os"
)

func pollable(f *os.File) (_ *os.File, restore func()) { return f, func() {} }

// watchParent does nothing: on Windows other children do not inherit the pipe by default, so it closes with the client.
func watchParent(context.Context, func()) {}
