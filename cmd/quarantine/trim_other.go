//go:build !linux

package main

import "runtime/debug"

// shedStartup gives back the garbage of every package's initialization.
func shedStartup() { debug.FreeOSMemory() }
