package audit

import (
	"time"

	"quarantine.example/quarantine/clearance"
)

// Answer is what a person last said of a held call.
type Answer struct {
	Allow clearance.Answer   `json:"allow"`
	By    clearance.Answerer `json:"by"`
	Time  time.Time          `json:"time"`
	Seq   uint64             `json:"seq"` // of its record
}

// answerTo returns the answer to the hold that a request waited in or passed under. It is zero if there is none.
func (a *Auditor) answerTo(request *clearance.Request) (Answer, error) {
	if request == nil || request.FirstCall == "" {
		return Answer{}, nil
	}
	r, found, err := a.state.AnswerTo(request.FirstCall)
	if !found {
		return Answer{}, err
	}
	return Answer{clearance.Answer(r.Event.Detail), r.Event.By, r.Time, r.Seq}, nil
}
