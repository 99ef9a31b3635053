package sandbox

import (
	"encoding/binary"
	"math/rand/v2"
	"strings"
	"sync"
)

// This file is all of WASI that a guest gets: three streams, arguments, and a
// made-up clock and randomness. wazero's own implementation keeps a table of
// descriptors that a guest can change and a snapshot cannot reach, and its work
// is not charged as fuel.

// A wasiState is the state behind WASI that lasts from initialization into calls.
type wasiState struct {
	clock  uint64 // nanoseconds since clockStart
	random rand.PCG
}

const (
	clockStart = 946_684_800e9 // 2000-01-01
	clockTick  = 1000          // each reading moves the clock on
)

type errno uint16

const (
	success       errno = 0
	errBadFile    errno = 8
	errNotOffered errno = 52
	errInvalid    errno = 28
	errNoSeek     errno = 70
)

const (
	stdin = iota
	stdout
	stderr
)

type wasiFunction struct {
	params string
	call   func(in *instance, p []uint64) errno
}

var wasiFunctions = sync.OnceValue(func() map[string]wasiFunction {
	answer := func(e errno) func(*instance, []uint64) errno {
		return func(*instance, []uint64) errno { return e }
	}
	noFile := answer(errBadFile)
	// In these parameter lists i is an i32 and I is an i64.
	functions := map[string]wasiFunction{
		"args_get":                {"ii", func(in *instance, p []uint64) errno { return in.putStrings(in.argv(), p) }},
		"args_sizes_get":          {"ii", func(in *instance, p []uint64) errno { return in.putSizes(in.argv(), p) }},
		"environ_get":             {"ii", answer(success)},
		"environ_sizes_get":       {"ii", func(in *instance, p []uint64) errno { return in.putSizes(nil, p) }},
		"clock_res_get":           {"ii", (*instance).clockResolution},
		"clock_time_get":          {"iIi", (*instance).clockTime},
		"random_get":              {"ii", (*instance).randomBytes},
		"poll_oneoff":             {"iiii", (*instance).poll},
		"sched_yield":             {"", answer(success)},
		"proc_exit":               {"i", (*instance).exit},
		"proc_raise":              {"i", answer(errNotOffered)},
		"fd_read":                 {"iiii", (*instance).read},
		"fd_write":                {"iiii", (*instance).write},
		"fd_fdstat_get":           {"ii", (*instance).descriptorStatus},
		"fd_filestat_get":         {"ii", (*instance).fileStatus},
		"fd_close":                {"i", onStream(success)},
		"fd_datasync":             {"i", onStream(success)},
		"fd_sync":                 {"i", onStream(success)},
		"fd_fdstat_set_flags":     {"ii", onStream(success)},
		"fd_seek":                 {"iIii", onStream(errNoSeek)},
		"fd_tell":                 {"ii", onStream(errNoSeek)},
		"fd_pread":                {"iiiIi", onStream(errNoSeek)},
		"fd_pwrite":               {"iiiIi", onStream(errNoSeek)},
		"fd_advise":               {"iIIi", noFile},
		"fd_allocate":             {"iII", noFile},
		"fd_fdstat_set_rights":    {"iII", noFile},
		"fd_filestat_set_size":    {"iI", noFile},
		"fd_filestat_set_times":   {"iIIi", noFile},
		"fd_prestat_get":          {"ii", noFile},
		"fd_prestat_dir_name":     {"iii", noFile},
		"fd_readdir":              {"iiiIi", noFile},
		"fd_renumber":             {"ii", noFile},
		"path_create_directory":   {"iii", noFile},
		"path_filestat_get":       {"iiiii", noFile},
		"path_filestat_set_times": {"iiiiIIi", noFile},
		"path_link":               {"iiiiiii", noFile},
		"path_open":               {"iiiiiIIii", noFile},
		"path_readlink":           {"iiiiii", noFile},
		"path_remove_directory":   {"iii", noFile},
		"path_rename":             {"iiiiii", noFile},
		"path_symlink":            {"iiiii", noFile},
		"path_unlink_file":        {"iii", noFile},
		"sock_accept":             {"iii", noFile},
		"sock_recv":               {"iiiiii", noFile},
		"sock_send":               {"iiiii", noFile},
		"sock_shutdown":           {"ii", noFile},
	}
	encode := strings.NewReplacer("i", i32, "I", i64)
	for name, f := range functions {
		functions[name] = wasiFunction{encode.Replace(f.params), f.call}
	}
	return functions
})

func isStream(fd uint64) bool { return uint32(fd) <= stderr }

func onStream(e errno) func(*instance, []uint64) errno {
	return func(_ *instance, p []uint64) errno {
		if isStream(p[0]) {
			return e
		}
		return errBadFile
	}
}

// at returns count items of the guest's memory, and charges for them. A bad
// pointer is a trap.
func (in *instance) at(address, count uint64, itemSize int) []byte {
	size := uint64(uint32(count)) * uint64(itemSize)
	b, ok := in.view(uint32(address), uint32(size))
	if !ok || uint64(len(b)) != size {
		in.fail(FailTrap)
	}
	in.charge(1 + int64(size>>4))
	return b
}

func (in *instance) put32(address uint64, v int) errno {
	binary.LittleEndian.PutUint32(in.at(address, 1, 4), uint32(v))
	return success
}

func (in *instance) put64(address, v uint64) errno {
	binary.LittleEndian.PutUint64(in.at(address, 1, 8), v)
	return success
}

func (in *instance) argv() [][]byte {
	if in.args == nil {
		return [][]byte{[]byte("guest")}
	}
	return [][]byte{[]byte("guest"), in.args}
}

func (in *instance) putSizes(list [][]byte, p []uint64) errno {
	size := 0
	for _, s := range list {
		size += len(s) + 1
	}
	in.put32(p[0], len(list))
	return in.put32(p[1], size)
}

func (in *instance) putStrings(list [][]byte, p []uint64) errno {
	pointers, text := p[0], p[1]
	for i, s := range list {
		in.put32(pointers+4*uint64(i), int(uint32(text)))
		b := in.at(text, uint64(len(s)+1), 1)
		b[copy(b, s)] = 0
		text += uint64(len(b))
	}
	return success
}

func (in *instance) clockResolution(p []uint64) errno { return in.put64(p[1], clockTick) }

func (in *instance) clockTime(p []uint64) errno {
	in.clock += clockTick
	return in.put64(p[2], clockStart+in.clock)
}

func (in *instance) randomBytes(p []uint64) errno {
	var word [8]byte
	for b := in.at(p[0], p[1], 1); len(b) > 0; b = b[copy(b, word[:]):] {
		binary.LittleEndian.PutUint64(word[:], in.random.Uint64())
	}
	return success
}

// poll never waits. Streams are always ready, and if none is asked about, the
// clock jumps to the earliest timeout.
func (in *instance) poll(p []uint64) errno {
	const subscriptionSize, eventSize, typeClock, absolute = 48, 32, 0, 1
	le := binary.LittleEndian
	subscriptions, events := in.at(p[0], p[2], subscriptionSize), in.at(p[1], p[2], eventSize)
	if len(subscriptions) == 0 {
		return errInvalid
	}
	delay := func(s []byte) uint64 {
		timeout, now := le.Uint64(s[24:]), clockStart+in.clock
		switch {
		case s[8] != typeClock:
			return 0
		case s[40]&absolute != 0:
			return max(timeout, now) - now
		}
		return timeout
	}
	least := delay(subscriptions)
	for s := subscriptions; len(s) > 0; s = s[subscriptionSize:] {
		least = min(least, delay(s))
	}
	n := 0
	for s := subscriptions; len(s) > 0; s = s[subscriptionSize:] {
		if delay(s) == least {
			var event [eventSize]byte
			copy(event[:8], s)
			event[10] = s[8]
			copy(events[n*eventSize:], event[:])
			n++
		}
	}
	in.clock += least
	return in.put32(p[3], n)
}

func (in *instance) exit(p []uint64) errno {
	if uint32(p[0]) != 0 {
		in.fail(reported(uint32(p[0])))
	}
	in.stop(errExited)
	return success
}

// transfer passes each buffer of a read or write to move, and reports the bytes moved.
func (in *instance) transfer(p []uint64, move func([]byte) int) errno {
	le := binary.LittleEndian
	total := 0
	for v := in.at(p[1], p[2], 8); len(v) > 0; v = v[8:] {
		total += move(in.at(uint64(le.Uint32(v)), uint64(le.Uint32(v[4:])), 1))
	}
	return in.put32(p[3], total)
}

func (in *instance) read(p []uint64) errno {
	if uint32(p[0]) != stdin {
		return errBadFile
	}
	return in.transfer(p, func(b []byte) int {
		n := copy(b, in.stdin)
		in.stdin = in.stdin[n:]
		return n
	})
}

func (in *instance) write(p []uint64) errno {
	fd := uint32(p[0])
	if fd != stdout && fd != stderr {
		return errBadFile
	}
	return in.transfer(p, func(b []byte) int {
		switch {
		case fd == stderr || in.module.reactor: // a reactor's output is its reply
			in.diagnose(b)
		case len(in.stdout)+len(b) > in.limits.output:
			in.fail(FailOutput)
		default:
			in.stdout = append(in.stdout, b...)
		}
		return len(b)
	})
}

// The streams are of unknown file type, like pipes, so that no guest takes them for a terminal.

func (in *instance) descriptorStatus(p []uint64) errno {
	const size, rights, readAndWrite = 24, 8, 1<<1 | 1<<6
	if !isStream(p[0]) {
		return errBadFile
	}
	status := in.at(p[1], 1, size)
	clear(status)
	status[rights] = readAndWrite
	return success
}

func (in *instance) fileStatus(p []uint64) errno {
	const size = 64
	if !isStream(p[0]) {
		return errBadFile
	}
	clear(in.at(p[1], 1, size))
	return success
}
