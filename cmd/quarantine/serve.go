package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"quarantine.example/quarantine/host/service"
	"quarantine.example/quarantine/host/statedir"
)

func newServeCommand() *cobra.Command {
	var o service.Options
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the service in the foreground",
		Long:  "Other commands start the service by themselves. Run it yourself to serve HTTP, or to watch its log.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			s, err := openService(ctx, o)
			if o.OnDemand { // the client that started this one is reading
				if err != nil {
					fmt.Println(err)
				}
				_ = os.Stdout.Close()
			}
			if err != nil {
				return err
			}
			s.Serve()
			return s.Close()
		},
	}
	cmd.Flags().BoolVar(&o.OnDemand, "on-demand", false, "exit when idle")
	cmd.Flags().Lookup("on-demand").Hidden = true
	return cmd
}

func openService(ctx context.Context, o service.Options) (*service.Server, error) {
	var homeErr, policyErr error
	o.Home, homeErr = statedir.Home()
	o.Policy, policyErr = statedir.PolicyPath()
	if err := errors.Join(homeErr, policyErr); err != nil {
		return nil, err
	}
	// A server can cause a warning with every message, and must not fill the disk with them.
	o.Log = zerolog.New(os.Stderr).Level(zerolog.InfoLevel).Sample(&zerolog.BurstSampler{Burst: 100, Period: time.Minute}).With().Timestamp().Logger()
	s, err := service.Open(ctx, o)
	if err == nil {
		o.Log.Info().Int("pid", os.Getpid()).Str("home", o.Home).Str("version", buildVersion()).Msg("the service is running")
	}
	return s, err
}

func newStopCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "stop",
		Short:   "Stop the service",
		Long:    "Nothing is lost. A guarded server's next message starts it again.",
		Example: "  quarantine stop",
		Args:    cobra.NoArgs,
		RunE: withService(func(ctx context.Context, c *service.Client, _ []string) error {
			c.Warn = nil
			stopped, err := c.Stop(ctx)
			if stopped {
				fmt.Println("The service has stopped.")
			} else if err == nil {
				fmt.Println("The service is not running.")
			}
			return err
		}),
	}
}

func newKeyCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "key",
		Short:   "Print the public key that verifies this host's labels and bundles",
		Example: "  quarantine key",
		Args:    cobra.NoArgs,
		RunE: withService(func(ctx context.Context, c *service.Client, _ []string) error {
			key, err := service.Key.Call(ctx, c, service.None{})
			if err == nil {
				fmt.Println(key)
			}
			return err
		}),
	}
}
