//go:build !linux

package main

import "runtime/debug"

// releaseStartupMemory gives back the garbage of every package's initialization.
func releaseStartupMemory() { debug.FreeOSMemory() }
