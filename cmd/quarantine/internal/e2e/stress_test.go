//go:build stress && linux

package e2e

import (
	"flag"
	"testing"
	"time"
)

var (
	stressRounds = flag.Int("kills", 200, "rounds of kill -9")
	stressLength = flag.Duration("soak", 10*time.Minute, "the length of the soak")
	stressQuota  = flag.Int64("soak-quota", 1<<30, "the quota during the soak, in bytes")
)

func TestStressKills(t *testing.T) { survivalKills(t, *stressRounds) }

func TestStressKillsDuringCalls(t *testing.T) {
	onPipesAndSockets(t, "page_bytes = 0", func(s pipeScene) { killsDuringCalls(s, *stressRounds) })
}

func TestStressSoak(t *testing.T) { survivalSoak(t, 32, *stressLength, *stressQuota) }
