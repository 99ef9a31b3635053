package sandbox

import (
	"time"

	"quarantine.example/quarantine/host/internal/sandbox/internal/memory"
)

const (
	baseMemory = 128 << 20
	maxStderr  = 16 << 10
)

// limits bound one call.
type limits struct {
	fuel   int64
	memory int
	output int
	// time is a backstop for code that is slow for its fuel. It is the one
	// limit that depends on the machine, so honest guests stay far from it.
	time time.Duration
}

// limitsFor gives the limits for size bytes of input and arguments.
func limitsFor(size int) limits {
	n := int64(size)
	return limits{
		fuel:   120_000_000 + 1000*n,
		memory: int(min(baseMemory+128*n, memory.Max)),
		output: int(min(4<<20+32*n, 256<<20)),
		time:   min(10*time.Second+time.Duration(n)*10*time.Microsecond, time.Minute),
	}
}
