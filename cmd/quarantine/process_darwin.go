package main

import "golang.org/x/sys/unix"

func describeProcess(pid int) process {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return process{}
	}
	return process{unix.ByteSliceToString(info.Proc.P_comm[:]), int(info.Eproc.Ppid), uint64(info.Proc.P_starttime.Sec)}
}
