package access

import (
	"context"
	"io"
	"time"

	"github.com/rs/zerolog"

	"quarantine.example/quarantine/clearance"
)

const RefreshAge, MaxAge, FetchEvery, FetchBurst = refreshAge, maxAge, fetchEvery, fetchBurst

type CheckJWT func(context.Context, *clearance.OIDC, string) (clearance.Credential, error)

// NewCheckJWT returns a check of JWTs that goes by the test's clock.
func NewCheckJWT(log io.Writer, now func() time.Time) CheckJWT {
	c := newJWTChecker(zerolog.New(log))
	c.now = now
	return c.check
}
