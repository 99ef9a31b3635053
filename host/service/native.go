package service

import "quarantine.example/quarantine/host"

// The operations of a client's hook. Each is documented on its method of [host.Host].
var (
	Begin      = command("begin", (*host.Host).Begin)
	Attach     = command("attach", (*host.Host).Attach)
	HandBack   = command("hand-back", (*host.Host).HandBack)
	GateNative = hostOp("gate-native", (*host.Host).GateNative)
	EndNative  = hostOp("end-native", (*host.Host).EndNative)
)
