package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/rs/zerolog"
)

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
		<-signals
		log.Warn().Msg("a second signal ends the service now")
		os.Exit(exitFailed)
	}()
	return terminated
}
