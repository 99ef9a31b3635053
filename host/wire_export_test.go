package host

// WireFrameKey lets tests tell a genuine frame from a forged one.
func (h *Host) WireFrameKey() []byte { return h.state.Store.Secret("frames") }

// InjectFaults has f called before each read and write of the store.
func (h *Host) InjectFaults(f func() error) { h.state.Store.InjectFaults(f) }
