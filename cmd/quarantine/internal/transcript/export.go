package transcript

import "errors"

// An exportContext holds the sources that a context's steps have named. Each
// step repeats all earlier ones, so only new ones go to the resolver.
type exportContext struct {
	thread
	steps   int
	sources map[string]*exportSource // by call id and block
}

type exportSource struct {
	call     string
	lastStep int
}

func (c *checker) readExportLine(v value) error {
	name, sources := string(v.get("context").text()), v.get("sources")
	if reset := v.get("reset"); !reset.isNull() { // a context that was reset is a new conversation
		name += "\x00" + string(reset.raw())
	}
	context := c.contexts[name]
	if context == nil {
		context = &exportContext{sources: map[string]*exportSource{}}
		c.contexts[name] = context
	}
	context.steps++
	s := c.begin(v, &context.thread)
	s.export = true
	s.kind = string(v.get("kind").text())
	switch s.kind {
	case "":
		s.kind = "observation"
	case "thought", "action", "observation":
	default:
		return errors.New(`the step's "kind" is not thought, action or observation`)
	}
	claim := v.get("taint")
	if !claim.isNull() {
		var ok bool
		if s.taint, ok = Taint(claim.text()).level(); !ok {
			return errors.New(`the step's "taint" is not trusted, bounded, untrusted or unknown`)
		}
	}
	if !sources.isNull() && sources.kind() != '[' {
		return errors.New(`the step's "sources" is not an array`)
	}
	named := 0
	var key []byte
	for source := range sources.children() {
		call := source.get("call").text()
		if source.kind() != '{' {
			return errors.New(`a source is not an object with a "call"`)
		}
		if !isCallID(call) {
			s.problem = DanglingSource
			if len(call) == 0 {
				s.problem = MissingSource
			}
			continue
		}
		key = append(key[:0], call...)
		key = append(key, ' ')
		key = append(key, source.get("block").raw()...)
		known := context.sources[string(key)]
		if known == nil {
			known = &exportSource{call: string(call)}
			context.sources[string(key)] = known
			c.matcher.add(piece{stage: cited, call: known.call})
		}
		if known.lastStep != context.steps {
			known.lastStep = context.steps
			named++
			s.addSource(known.call)
		}
	}
	if named < len(context.sources) || sources.isEmpty() && !claim.is(string(Trusted)) {
		s.problem = MissingSource
	}
	return nil
}
