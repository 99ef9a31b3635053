// Package guestbench tests and measures the built-in guests as they ship: as modules, in the sandbox.
package guestbench
