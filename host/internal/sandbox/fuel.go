package sandbox

import "time"

const (
	// portion is the fuel handed out at a time. Go cannot preempt native guest
	// code, so coming back for more is what lets the collector and the
	// scheduler in, and where time and cancellation are checked. No timer is needed.
	portion = 1 << 16
	// A call that has run for longCall takes turns with others like it.
	longCall = 50 * time.Millisecond
	turnTime = 5 * time.Millisecond
)

// A usage accounts for one call's fuel and time.
type usage struct {
	granted int64         // the counter holds what is left of this
	ran     time.Duration // before since; waiting for a turn does not count
	since   time.Time
	hasTurn bool
}

func (in *instance) used() int64 { return in.granted - int64(in.counter.Get()) }

func (in *instance) grant(used int64) {
	in.granted = min(used+portion, in.limits.fuel)
	in.counter.Set(uint64(in.granted - used))
}

// charge takes fuel for work that the host does for the guest.
func (in *instance) charge(units int64) {
	left := int64(in.counter.Get()) - units
	in.counter.Set(uint64(left))
	if left < 0 {
		in.refuel()
	}
}

func (in *instance) refuel() {
	used := in.used()
	if used > in.limits.fuel {
		in.fail(FailFuel)
	}
	if err := in.module.pool.interrupted(in.ctx); err != nil {
		in.stop(err)
	}
	lap := time.Since(in.since)
	if in.ran+lap > in.limits.time {
		in.fail(FailTime)
	}
	if in.ran+lap > longCall && lap > turnTime {
		in.leaveTurn()
		if err := in.module.pool.enter(in.ctx, in.module.sandbox.turns); err != nil {
			in.stop(err)
		}
		in.hasTurn, in.ran, in.since = true, in.ran+lap, time.Now()
	}
	in.grant(used)
}

func (in *instance) leaveTurn() {
	if in.hasTurn {
		<-in.module.sandbox.turns
		in.hasTurn = false
	}
}
