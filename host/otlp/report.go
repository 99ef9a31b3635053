package otlp

import (
	"context"
	"errors"
	"net/url"
	"regexp"
	"time"

	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel"
	"google.golang.org/grpc/status"

	"quarantine.example/quarantine/host/internal/netenv"
)

// reporter logs the SDK's errors, at most two in a minute, so that they leave room for the service's own.
func reporter(log zerolog.Logger) otel.ErrorHandlerFunc {
	log = log.Sample(&zerolog.BurstSampler{Burst: 2, Period: time.Minute})
	return func(err error) {
		log.Warn().Str("cause", causeOf(err)).
			Msg("some telemetry was dropped; check the receiver, and the OTEL_ variables")
	}
}

// causeOf describes an error of the SDK's, whose own text may quote the receiver's reply or the endpoint's password.
func causeOf(err error) string {
	if _, ok := errors.AsType[*url.Error](err); ok {
		return netenv.Unreachable(err).Error()
	}
	if s, ok := status.FromError(err); ok {
		return "gRPC status " + s.Code().String()
	}
	if found := regexp.MustCompile(`failed to send .*?: (\d{3}) `).FindStringSubmatch(err.Error()); found != nil {
		return "HTTP status " + found[1]
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return "the receiver did not take it in time"
	}
	return "the receiver turned it down, or a variable is not valid"
}
