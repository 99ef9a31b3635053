// Probe is a plain WASI command that prints all it can learn of its surroundings.
package main

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"time"
)

func main() {
	input, _ := io.ReadAll(os.Stdin)
	fmt.Printf("input=%s args=%s env=%d\n", input, os.Args[1], len(os.Environ()))

	_, readErr := os.ReadDir("/")
	writeErr := os.WriteFile("probe.txt", nil, 0o600)
	fmt.Printf("read=%t write=%t\n", readErr == nil, writeErr == nil)

	start := time.Now()
	time.Sleep(time.Hour)
	fmt.Printf("year=%d slept=%s\n", start.Year(), time.Since(start).Round(time.Minute))

	fmt.Println(time.Now().UnixNano(), rand.Text())
	for key := range map[int]bool{1: true, 2: true, 3: true, 4: true, 5: true} {
		fmt.Print(key)
	}
	os.Stdout.Close()
}
