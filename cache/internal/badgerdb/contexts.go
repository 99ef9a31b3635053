package badgerdb

import "sync"

// contextLocks has a lock for each context that is in use, so that no context waits for another.
type contextLocks struct {
	mu     sync.Mutex
	byName map[string]*contextLock
}

type contextLock struct {
	held  sync.Mutex
	users int // that hold it or wait for it; contextLocks.mu guards this
}

func (all *contextLocks) lock(context string) *contextLock {
	all.mu.Lock()
	if all.byName == nil {
		all.byName = map[string]*contextLock{}
	}
	lock := all.byName[context]
	if lock == nil {
		lock = &contextLock{}
		all.byName[context] = lock
	}
	lock.users++
	all.mu.Unlock()
	lock.held.Lock()
	return lock
}

func (all *contextLocks) unlock(context string, lock *contextLock) {
	lock.held.Unlock()
	all.mu.Lock()
	defer all.mu.Unlock()
	lock.users--
	if lock.users == 0 {
		delete(all.byName, context)
	}
}
