package host_test

import (
	"errors"
	"strings"
	"testing"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
)

func (b bed) child(name, parent string, posture clearance.Posture, handles ...string) bedAgent {
	b.t.Helper()
	_, err := b.CreateContext(b.t.Context(),
		host.NewContext{Name: name, Parent: parent, Posture: posture, Handles: handles})
	hosttest.Must(b.t, err)
	return b.agent(name, "")
}

func (b bed) tainted(context string) bool {
	c, err := b.Context(b.t.Context(), host.Caller{Context: context})
	hosttest.Must(b.t, err)
	return c.Taint != nil
}

func TestR4AChildIsJudgedAnewOnAHandleThatItWasHanded(t *testing.T) {
	b := newBed(t, issueContract, nil)
	parent := b.agent("parent", clearance.Sealed)
	listing := parent.text("list", trackerIssues)
	handles := hosttest.Handles(listing.Text())
	kept, handed := handles[0], handles[1]
	reader, sibling := b.child("reader", "parent", clearance.Frame, handed), b.child("sibling", "parent", "")
	if b.tainted("reader") {
		t.Error("a handle alone tainted the child")
	}
	reader.expect(reader.read(handed), clearance.Framed, planted)
	reader.expectFailure(reader.read(kept), "not issued")
	sibling.expectFailure(sibling.read(handed), "not issued")
	grandchild := b.child("grandchild", "reader", clearance.Frame)
	grandchild.expectFailure(grandchild.read(handed), "not issued")

	for _, child := range []string{"sibling", "grandchild"} {
		_, err := b.HandOver(t.Context(), host.Handover{Child: child, Handles: []string{handed}})
		hosttest.Must(t, err)
	}
	sibling.expect(sibling.read(handed), clearance.Quarantined)
	grandchild.expect(grandchild.read(handed), clearance.Framed)
	parent.expect(parent.read(handed), clearance.Quarantined)
	parent.expectFailure(parent.read(sibling.handleIn(sibling.jq(handed, ".", "null"))), "not issued")
	if !b.tainted("reader") || b.tainted("parent") || b.tainted("sibling") {
		t.Error("only the child that read should be tainted")
	}
	parent.expectNothingPlanted()
	sibling.expectNothingPlanted()

	_, err := b.Revoke(t.Context(), host.Revocation{Call: listing.Clearance("call")})
	hosttest.Must(t, err)
	reader.expectFailure(reader.read(handed), "revoked")
}

func TestOnlyAParentHandsOverAndOnlyItsOwnHandles(t *testing.T) {
	b := newBed(t, anyTool, nil)
	own, foreign := b.agent("parent", clearance.Sealed).handle("1"), b.agent("other", clearance.Sealed).handle("2")
	child := b.child("child", "parent", clearance.Frame)
	for _, n := range []host.NewContext{
		{Name: "child", Parent: "parent", Handles: []string{own, foreign}},
		{Name: "child", Parent: "other", Handles: []string{foreign}},
		{Name: "other", Parent: "parent", Handles: []string{own}},
		{Name: "orphan", Handles: []string{own}},
	} {
		if _, err := b.CreateContext(t.Context(), n); !errors.Is(err, host.ErrInvalid) {
			t.Errorf("%+v gave %v", n, err)
		}
	}
	for _, name := range []string{"other", "unheard"} {
		_, err := b.HandOver(t.Context(), host.Handover{Child: name, Handles: []string{own}})
		if !errors.Is(err, host.ErrInvalid) {
			t.Errorf("%s gave %v", name, err)
		}
	}
	child.expectFailure(child.read(own), "not issued")
	child.expectFailure(child.read(foreign), "not issued")
}

func TestR3AChildDrawsOnTheBudgetOfWhatItWasHanded(t *testing.T) {
	b := newBed(t, anyTool, nil)
	parent := b.agent("parent", clearance.Sealed)
	handle := parent.handle("7")
	child := b.child("child", "parent", "", handle)
	child.expectValue(child.jq(handle, ".", anInteger), "7")
	parent.expectLeft(handle, 192)
	for i, want := range []string{"7", "7", "7", "only 0 of"} { // a new child brings no new budget
		name := "reader" + strings.Repeat("+", i)
		b.child(name, "parent", clearance.Frame, handle).read(handle)
		got, err := b.Report(t.Context(), host.Report{Child: name, Text: []byte("7"), Schema: []byte(anInteger)})
		if err != nil || !strings.Contains(got.Text(), want) || (got.Verdict == clearance.Cleared) != (want == "7") {
			t.Errorf("report %d gave %s, %v", i, got.Text(), err)
		}
	}
}
