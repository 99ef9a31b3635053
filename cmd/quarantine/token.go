package main

import (
	"github.com/spf13/cobra"

	"quarantine.example/quarantine/host/httpapi"
	"quarantine.example/quarantine/host/statedir"
)

func newTokenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "token",
		Short: "Print the bearer token that agents send over HTTP",
		Long: "It cannot approve, revoke or reset anything. " +
			"To replace it, delete the file \"token\" in the state folder and restart the service.",
		Example: `  curl -H "Authorization: Bearer $(quarantine token)" http://` + defaultAddress + "/metrics",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			home, err := statedir.Home()
			if err != nil {
				return err
			}
			token, err := httpapi.Token(home)
			return done(err, token)
		},
	}
}
