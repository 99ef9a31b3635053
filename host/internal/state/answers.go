package state

import (
	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
)

// answers holds the number of the record of each hold's latest answer, by the hold's first call.
// It lasts as the log does, since an approval is soon gone.
var answers = cache.Table[uint64]{Name: "answer-record"}

// NoteAnswer says which record answers a hold. One that an older release made has no first call.
func NoteAnswer(tx *cache.Tx, firstCall string, seq uint64) {
	if firstCall != "" {
		answers.Put(tx, firstCall, seq)
	}
}

// AnswerTo returns the record of the latest answer to a hold, if it has one.
func (s *State) AnswerTo(firstCall string) (r clearance.Record, found bool, err error) {
	seq, found, err := answers.Load(s.Store, firstCall)
	if found {
		r, err = s.Store.Record(seq)
	}
	return r, found && err == nil && r.Event != nil, err
}
