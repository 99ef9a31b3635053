// Package clearance holds quarantine's rules as pure functions and types. It
// does no I/O and reads no clock, so every decision can be tested and replayed.
//
// [Judge] decides what a consumer may see, and [Gate] what it may do. Both deny
// unless shown a reason to allow. Only Judge makes a [Ruling] that carries text,
// and package framing renders nothing else.
//
// The rules R1 to R10 that comments refer to are stated in docs/concepts.md.
package clearance
