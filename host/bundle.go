package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host/sandbox"
)

// BundleVersion is the version of the bundles that this code writes and reads.
const BundleVersion = 1

// Bundle is a call and its ancestors, with all that it takes to verify and
// replay them on another machine. It holds their payloads, so it is as private as they are.
type Bundle struct {
	Version  int           `json:"version"`
	Call     string        `json:"call"`
	Proofs   []cache.Proof `json:"proofs"`
	Payloads [][]byte      `json:"payloads"`
	Modules  [][]byte      `json:"modules"`
}

// Export returns the bundle of a call.
func (h *Host) Export(ctx context.Context, call string) (Bundle, error) {
	detail, err := h.Show(ctx, call)
	if err != nil {
		return Bundle{}, err
	}
	b := Bundle{Version: BundleVersion, Call: call}
	packed := map[clearance.Digest]bool{{}: true}
	proved := map[uint64]bool{}
	pack := func(into *[][]byte, digest clearance.Digest, get func(clearance.Digest) ([]byte, error)) {
		if err == nil && !packed[digest] {
			var data []byte
			data, err = get(digest)
			packed[digest], *into = true, append(*into, data)
		}
	}
	payload := func(d clearance.Digest) ([]byte, error) { return h.Payload(ctx, d) }
	for queue := []CallDetail{detail}; len(queue) > 0 && err == nil; queue = append(queue[1:], queue[0].Parents...) {
		for _, r := range []*clearance.Record{queue[0].Request, queue[0].Result} {
			if r == nil || proved[r.Seq] || err != nil {
				continue
			}
			var proof cache.Proof
			proof, err = h.store.Prove(r.Seq)
			if proved[r.Seq], b.Proofs = true, append(b.Proofs, proof); r.Result == nil {
				continue
			}
			pack(&b.Payloads, r.Result.Payload, payload)
			for _, block := range r.Result.Blocks {
				pack(&b.Payloads, block.Span.Payload, payload)
				for _, step := range block.Steps {
					if step.Failure == "" {
						pack(&b.Modules, step.Module, h.store.Module)
					}
				}
			}
		}
	}
	if err != nil {
		return Bundle{}, fmt.Errorf("the call cannot be exported: %w", err)
	}
	return b, nil
}

// Verify checks that the host with this key recorded the bundle's calls, and
// replays each of their steps. It needs no state folder.
func (b Bundle) Verify(ctx context.Context, key clearance.PublicKey) (Verified, error) {
	if b.Version != BundleVersion {
		return Verified{}, fmt.Errorf("the bundle has version %d, and this quarantine reads version %d", b.Version, BundleVersion)
	}
	box, err := sandbox.New("")
	if err != nil {
		return Verified{}, err
	}
	defer box.Close()
	files := map[clearance.Digest]clearance.Text{}
	for _, data := range append(b.Payloads[:len(b.Payloads):len(b.Payloads)], b.Modules...) {
		text := clearance.NewText(data)
		files[text.Digest()] = text
	}
	p := &replayer{guests: &guestSet{sandbox: box}}
	p.payload = func(d clearance.Digest) (clearance.Text, error) {
		if text, ok := files[d]; ok {
			return text, nil
		}
		return clearance.Text{}, fmt.Errorf("the file with digest %s is missing from the bundle, or has been changed", d.Short())
	}
	p.module = func(d clearance.Digest) ([]byte, error) { text, err := p.payload(d); return text.Bytes(), err }
	missing := errors.New("the bundle holds no record of its call")
	for _, proof := range b.Proofs {
		var r clearance.Record
		if r, err = proof.Open(key); err == nil && r.Result != nil && r.Result.Size > 0 {
			_, err = p.payload(r.Result.Payload)
		}
		if err = cmp.Or(err, p.record(ctx, r)); err != nil {
			break
		}
		if p.Records++; r.Call == b.Call {
			missing = nil
		}
	}
	if err = cmp.Or(err, missing); err != nil {
		err = fmt.Errorf("%w: %w", ErrUnverified, err)
	}
	return p.Verified, err
}
