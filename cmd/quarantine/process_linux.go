package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

func describeProcess(pid int) (p process) {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	stat := string(data)
	open, closing := strings.IndexByte(stat, '('), strings.LastIndexByte(stat, ')') // the name may hold either
	if fields := strings.Fields(stat[closing+1:]); open >= 0 && open < closing && len(fields) > 19 {
		p.name = stat[open+1 : closing]
		p.parent, _ = strconv.Atoi(fields[1])
		p.started, _ = strconv.ParseUint(fields[19], 10, 64)
	}
	return p
}
