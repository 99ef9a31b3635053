package service

import (
	"context"
	"errors"
	"sync"

	"quarantine.example/quarantine/host/internal/console"
)

// Console returns an address that signs a browser in to the console, which it starts if need be.
// Whoever has the address can approve calls, so ask only for a person.
var Console = serverOp("console", (*Server).signInURL)

// SignInLife is how long such an address works.
const SignInLife = console.CodeLife

// lazyConsole opens no port until a person asks for the console.
type lazyConsole struct {
	mu      sync.Mutex
	running *console.Console
}

func (s *Server) signInURL(context.Context, None) (url string, err error) {
	s.console.mu.Lock()
	defer s.console.mu.Unlock()
	if s.stopping.Err() != nil {
		return "", errors.New("the service is stopping; try again")
	}
	if s.console.running == nil {
		if s.console.running, err = console.Start(s.host, s.Touch); err != nil {
			return "", err
		}
	}
	return s.console.running.SignInURL(), nil
}

// close returns once the console no longer uses the host.
func (l *lazyConsole) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.running != nil {
		l.running.Close()
	}
}
