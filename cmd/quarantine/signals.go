package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/rs/zerolog"
)

// signalEcho is how long further signals count as the first. A wrapper such as timeout or npm
// passes on a signal that its whole process group got too.
const signalEcho = 250 * time.Millisecond

// watchSignals calls stop on an interrupt, and returns a context that ends on SIGTERM. A second signal of either
// kind ends the process, which the store survives as it does a kill.
func watchSignals(stop func(), log zerolog.Logger) context.Context {
	terminated, terminate := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		if <-signals == os.Interrupt {
			stop()
		}
		terminate()
		for first := time.Now(); time.Since(first) < signalEcho; {
			<-signals
		}
		log.Warn().Msg("a second signal ends the service now")
		os.Exit(exitFailed)
	}()
	return terminated
}
