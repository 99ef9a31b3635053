package sdk

import "unsafe"

const (
	statusFailed  = 1
	statusBadArgs = 64 // EX_USAGE, which is also a command's exit status for this
)

// reply is what quarantine_run points the host to.
var reply struct{ status, data, size, count uint32 }

var (
	small  [64 << 10]byte // holds most inputs, so that they need no allocation
	buffer []byte         // the host writes the arguments here, then the input
	output []byte         // keeps reply.data alive
)

// Growing the stack here puts it in the snapshot that calls start from, so that no call has to grow it.
func init() { growStack(0) }

//go:noinline
func growStack(i int) byte {
	var frame [48 << 10]byte
	frame[i] = 1
	return frame[len(frame)-1-i]
}

//go:wasmexport quarantine_alloc
func alloc(size uint32) unsafe.Pointer {
	buffer = small[:]
	if int(size) > len(small) {
		buffer = make([]byte, size)
	}
	return unsafe.Pointer(unsafe.SliceData(buffer))
}

//go:wasmexport quarantine_run
func run(argsSize, inputSize uint32) unsafe.Pointer {
	if handler == nil {
		panic("sdk.Register was not called from init")
	}
	end := argsSize + inputSize
	count = 0
	reply.status = 0
	var err error
	output, err = handler(buffer[argsSize:end:end], buffer[:argsSize:argsSize])
	if err != nil {
		output = []byte(err.Error())
		reply.status = statusFailed
		if IsBadArgs(err) {
			reply.status = statusBadArgs
		}
	}
	reply.data = uint32(uintptr(unsafe.Pointer(unsafe.SliceData(output))))
	reply.size = uint32(len(output))
	reply.count = uint32(max(count, 0))
	return unsafe.Pointer(&reply)
}
