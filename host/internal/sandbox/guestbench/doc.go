// Package guestbench tests and measures the built-in guests as they ship: as modules, in the sandbox.
//
// Its tests are left out under the race detector, which cannot see into a guest
// and makes compiling one many times slower.
package guestbench
