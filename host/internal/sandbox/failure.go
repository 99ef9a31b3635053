package sandbox

import "quarantine.example/quarantine/clearance/words"

// A Failure is the error of a call that the guest did not complete. Match it
// with errors.As and a *Failure. Its text never holds anything of the guest's.
type Failure struct{ Kind FailureKind }

// A FailureKind says why a guest was stopped.
type FailureKind string

// The kinds of Failure.
const (
	FailFuel   FailureKind = "fuel"
	FailMemory FailureKind = "memory"
	FailOutput FailureKind = "output"
	FailTime   FailureKind = "time"
	FailStack  FailureKind = "stack"
	FailTrap   FailureKind = "trap"
	FailExit   FailureKind = "exit" // the guest itself reported failure
	FailArgs   FailureKind = "args" // and said that its arguments are at fault
)

// statusBadArgs is EX_USAGE. A Go program exits with 2, the other usual status for this, when it panics.
const statusBadArgs = 64

// reported returns the kind of failure that a status other than 0 stands for.
func reported(status uint32) FailureKind {
	if status == statusBadArgs {
		return FailArgs
	}
	return FailExit
}

func (f *Failure) Error() string { return f.Words().String() }

// Words says how the guest failed, in words that neither it nor its input chose.
func (f *Failure) Words() words.Phrase {
	switch f.Kind {
	case FailFuel:
		return words.Of("the guest ran out of fuel")
	case FailMemory:
		return words.Of("the guest passed its memory limit")
	case FailOutput:
		return words.Of("the guest passed its output limit")
	case FailTime:
		return words.Of("the guest passed its time limit")
	case FailStack:
		return words.Of("the guest overflowed its stack")
	case FailExit, FailArgs: // on data, the choice between them could carry a bit of it
		return words.Of("the guest reported a failure")
	default:
		return words.Of("the guest crashed")
	}
}
