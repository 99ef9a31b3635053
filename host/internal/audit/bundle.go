package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host/internal/guestset"
	"quarantine.example/quarantine/host/internal/sandbox"
)

// BundleVersion is the version of the bundles that this code writes. It also reads version 1,
// whose records hold their guests' arguments themselves.
const BundleVersion = 2

const maxBundle = 512 << 20

// Bundle is a call and its ancestors, with all that it takes to verify and
// replay them on another machine. It holds their payloads, so it is as private as they are.
type Bundle struct {
	Version  int           `json:"version"`
	Call     string        `json:"call"`
	Proofs   []cache.Proof `json:"proofs"`
	Payloads [][]byte      `json:"payloads"`
	Modules  [][]byte      `json:"modules"`
}

// eachFile calls payload and module on the digests of all that it takes to replay r.
func eachFile(r clearance.Record, payload, module func(clearance.Digest)) {
	if r.Result == nil {
		return
	}
	payload(r.Result.Payload)
	for _, block := range r.Result.Blocks {
		payload(block.Span.Payload)
		if block.Asked != nil {
			payload(block.Asked.Question)
			payload(block.Asked.Input.Payload)
		}
		for _, step := range slices.Concat(block.Steps, block.Scans) {
			if step.Failure == "" {
				module(step.Module)
				payload(step.ArgsPayload)
			}
		}
	}
}

// Export returns the bundle of a call.
func (a *Auditor) Export(call string) (Bundle, error) {
	p := packer{store: a.state.Store, packed: map[clearance.Digest]bool{{}: true}}
	p.Bundle = Bundle{Version: BundleVersion, Call: call}
	for calls, i := []string{call}, 0; i < len(calls) && p.err == nil; i++ {
		var request, result *clearance.Record
		request, result, p.err = a.Records(calls[i])
		for _, r := range []*clearance.Record{request, result} {
			if r != nil && p.err == nil {
				p.addRecord(*r)
				calls = clearance.Union(calls, ancestors(r.Envelope)...)
			}
		}
	}
	if p.err != nil {
		return Bundle{}, fmt.Errorf("the call cannot be exported: %w", p.err)
	}
	return p.Bundle, nil
}

// A packer fills a bundle. Its first error sticks.
type packer struct {
	Bundle
	store  *cache.Store
	packed map[clearance.Digest]bool
	size   int
	err    error
}

func (p *packer) addRecord(r clearance.Record) {
	var proof cache.Proof
	proof, p.err = p.store.Prove(r.Seq)
	p.Proofs = append(p.Proofs, proof)
	payload := func(d clearance.Digest) ([]byte, error) {
		text, err := p.store.Payload(d)
		return text.Bytes(), err
	}
	eachFile(r,
		func(d clearance.Digest) { p.addFile(&p.Payloads, d, payload) },
		func(d clearance.Digest) { p.addFile(&p.Modules, d, p.store.Module) })
}

func (p *packer) addFile(files *[][]byte, d clearance.Digest, read func(clearance.Digest) ([]byte, error)) {
	if p.err != nil || p.packed[d] {
		return
	}
	var data []byte
	data, p.err = read(d)
	p.packed[d] = true
	*files = append(*files, data)
	p.size += len(data)
	if p.size > maxBundle {
		p.err = errors.New("with the calls that it descends from, it is over the limit of 512 MiB")
	}
}

// Verify checks that the host with this key recorded the bundle's call and its
// ancestors, that it holds nothing else, and replays each step. It needs no state folder.
func (b Bundle) Verify(ctx context.Context, key clearance.PublicKey) (Verified, error) {
	if b.Version < 1 || b.Version > BundleVersion {
		return Verified{}, fmt.Errorf("the bundle has version %d, and this quarantine reads versions 1 to %d",
			b.Version, BundleVersion)
	}
	files := map[clearance.Digest]clearance.Text{}
	for _, data := range slices.Concat(b.Payloads, b.Modules) {
		text := clearance.NewText(data)
		files[text.Digest()] = text
	}
	records, err := b.open(key, files)
	if err != nil {
		return Verified{}, unverified(ctx, err)
	}
	box, err := sandbox.New("")
	if err != nil {
		return Verified{}, err
	}
	defer box.Close()
	p := &replayer{
		guests:  &guestset.Set{Sandbox: box},
		payload: func(d clearance.Digest) (clearance.Text, error) { return files[d], nil },
		module:  func(d clearance.Digest) ([]byte, error) { return files[d].Bytes(), nil },
	}
	for _, r := range records {
		if err := p.record(ctx, r); err != nil {
			return p.Verified, unverified(ctx, err)
		}
		p.Records++
	}
	return p.Verified, nil
}

// open returns the bundle's records, if they and files are exactly what its call needs.
func (b Bundle) open(
	key clearance.PublicKey, files map[clearance.Digest]clearance.Text,
) (records []clearance.Record, err error) {
	wanted, found := map[string]bool{b.Call: true}, map[string]bool{}
	used := map[clearance.Digest]bool{}
	use := func(d clearance.Digest) {
		if _, ok := files[d]; ok {
			used[d] = true
		} else if d != (clearance.Digest{}) {
			err = fmt.Errorf("the file with digest %s is missing from the bundle, or has been changed", d.Short())
		}
	}
	for _, proof := range b.Proofs {
		r, failed := proof.Open(key)
		if failed != nil {
			return nil, failed
		}
		if !wanted[r.Call] || r.Call == "" {
			return nil, fmt.Errorf("record %d is not of the bundle's call, or of one that it descends from", r.Seq)
		}
		for _, call := range ancestors(r.Envelope) {
			wanted[call] = true
		}
		found[r.Call] = true
		records = append(records, r)
		eachFile(r, use, use)
	}
	switch {
	case len(found) < len(wanted):
		err = errors.New("the bundle lacks the record of its call, or of one that it descends from")
	case err == nil && len(used) < len(files):
		err = errors.New("the bundle holds a file that none of its records names")
	}
	return records, err
}
