package cache

import (
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Table is a named set of values of one type, stored as JSON.
type Table[T any] struct {
	Name string
	// Hot keeps recent values decoded in memory. They are shared, so a caller
	// must copy a map or a slice in one before changing it.
	Hot bool
}

type hotEntry struct {
	value any // the table's T
	found bool
}

// lenient lets through a name that a client gave with half a surrogate pair.
var lenient = jsontext.AllowInvalidUTF8(true)

func tablePrefix(name string) string { return tableKey + name + "/" }

func (t Table[T]) key(key string) string { return tablePrefix(t.Name) + key }

// Get returns the value at key, as tx has left it.
func (t Table[T]) Get(tx *Tx, key string) (value T, found bool) {
	s, key := tx.store, t.key(key)
	if e, ok := s.hot.Get(key); ok {
		return e.value.(T), e.found
	}
	data, err := tx.get([]byte(key))
	if value, found, err = t.decode(s, data, err); err != nil {
		tx.fail(err)
	} else if t.Hot {
		s.hot.Add(key, hotEntry{value, found})
	}
	return value, found
}

// Load returns the value at key, without waiting for an Update.
func (t Table[T]) Load(s *Store, key string) (value T, found bool, err error) {
	data, err := s.get([]byte(t.key(key)))
	return t.decode(s, data, err)
}

func (Table[T]) decode(s *Store, data []byte, readErr error) (value T, found bool, err error) {
	if data == nil {
		return value, false, readErr
	}
	if json.Unmarshal(data, &value, lenient) != nil {
		return value, false, s.damaged()
	}
	return value, true, nil
}

// Put stores a value for good.
func (t Table[T]) Put(tx *Tx, key string, value T) { t.PutFor(tx, key, value, 0) }

// PutFor stores a value that is dropped some time after ttl. A Hot table may serve it for longer.
func (t Table[T]) PutFor(tx *Tx, key string, value T, ttl time.Duration) {
	data, err := json.Marshal(value, lenient)
	if err != nil {
		tx.fail(errWrite)
	}
	key = t.key(key)
	tx.set([]byte(key), data, ttl)
	if t.Hot {
		tx.store.hot.Add(key, hotEntry{value, true})
	}
}

// Delete removes the value at key.
func (t Table[T]) Delete(tx *Tx, key string) {
	key = t.key(key)
	tx.store.hot.Remove(key)
	tx.change(change{key: []byte(key), deletes: true})
}

// Each calls f on every stored value, in the order of their keys.
func (t Table[T]) Each(s *Store, f func(key string, value T) error) error {
	prefix := t.key("")
	err := s.scan(prefix, nil, false, func(key, data []byte) error {
		value, _, err := t.decode(s, data, nil)
		if err != nil {
			return err
		}
		return f(string(key[len(prefix):]), value)
	})
	if err != nil {
		return err
	}
	return s.checkInventory(t.Name)
}

// All returns every stored value, in the order of their keys.
func (t Table[T]) All(s *Store) (all []T, err error) {
	err = t.Each(s, func(_ string, value T) error {
		all = append(all, value)
		return nil
	})
	return all, err
}
