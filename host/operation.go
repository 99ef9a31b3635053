package host

import (
	"context"
	"time"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
)

// Operation names one request to the host. A process that loses the reply, because
// the service was killed, repeats the request under the same key. It then takes effect only once.
type Operation struct {
	Key    string
	Repeat bool // an earlier try may have taken effect
}

// NewOperation returns an operation that has not been tried.
func NewOperation() Operation { return Operation{Key: newCallID()} }

type operationKey struct{}

// WithOperation makes what a Host does with ctx count as o.
func WithOperation(ctx context.Context, o Operation) context.Context {
	return context.WithValue(ctx, operationKey{}, o)
}

// OperationOf returns the operation that ctx carries. Its Key is empty if there is none.
func OperationOf(ctx context.Context) Operation {
	o, _ := ctx.Value(operationKey{}).(Operation)
	return o
}

// withStep gives one step of an operation a key of its own, which is the same in every try.
func withStep(ctx context.Context, step string) context.Context {
	o := OperationOf(ctx)
	if len(o.Key) != callIDLength {
		return ctx
	}
	digest := clearance.Sum([]byte(o.Key + step))
	o.Key = o.Key[:callIDTime] + callIDEncoding.EncodeToString(digest[:])[:callIDLength-callIDTime]
	return WithOperation(ctx, o)
}

// callID returns the id of the call that the operation in ctx records.
func callID(ctx context.Context) string {
	if key := OperationOf(ctx).Key; key != "" {
		return key
	}
	return newCallID()
}

// receipts notes the recent operations whose effect no call's record shows. Each has the last record that it left.
var receipts = cache.Table[uint64]{Name: "receipt"}

func (o Operation) receipt(tx *cache.Tx) (seq uint64, found bool) {
	if !o.Repeat {
		return 0, false
	}
	return receipts.Get(tx, o.Key)
}

func (o Operation) leaveReceipt(tx *cache.Tx) {
	if o.Key != "" {
		receipts.PutFor(tx, o.Key, tx.Last(), time.Hour)
	}
}

// once runs f in a transaction, unless an earlier try of the operation did.
// It returns the number of the log's last record just after f ran.
func (h *Host) once(ctx context.Context, f func(tx *cache.Tx) error) (seq uint64, err error) {
	o := OperationOf(ctx)
	err = h.store.Update(func(tx *cache.Tx) error {
		var done bool
		if seq, done = o.receipt(tx); done {
			return nil
		}
		if err := f(tx); err != nil {
			return err
		}
		seq = tx.Last()
		o.leaveReceipt(tx)
		return nil
	})
	return seq, err
}

// command is once, for a caller that needs no record's number.
func (h *Host) command(ctx context.Context, f func(tx *cache.Tx) error) error {
	_, err := h.once(ctx, f)
	return err
}

// earlierRecords returns what an earlier try of the operation in ctx recorded of a call, if anything.
func (h *Host) earlierRecords(ctx context.Context, call string) (request, result *clearance.Record, err error) {
	if !OperationOf(ctx).Repeat {
		return nil, nil, nil
	}
	first, last, err := h.store.CallRecords(call)
	if err != nil || first == 0 && last == 0 {
		return nil, nil, err
	}
	return h.records(call)
}
