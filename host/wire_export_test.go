package host

// WireFrameKey lets tests tell a genuine frame from a forged one.
func (h *Host) WireFrameKey() []byte { return h.frameKey }
