//go:build never

// The baseline in testdata is built on these, and "go mod tidy" does not look there.

package guestbench

import (
	_ "github.com/JohannesKaufmann/html-to-markdown/v2"
)
