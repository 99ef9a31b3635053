// Package otlp exports a host's traces and metrics over OTLP, as OpenTelemetry's standard variables say.
// A program that embeds a host and has providers of its own needs none of it.
package otlp

import (
	"context"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace"

	"quarantine.example/quarantine/host"
)

// Options describes the process that exports.
type Options struct {
	Version string
	Log     zerolog.Logger
	// Inherited says that the environment is another program's, whose variables may be meant for that program.
	// They then count only if OTEL_SERVICE_NAME starts with "quarantine".
	Inherited bool
}

// Exporters sends spans and metrics in the background. What a receiver cannot take in time is dropped.
type Exporters struct {
	// Telemetry is for [host.Options]. It is the zero value if the variables ask for nothing.
	Telemetry host.Telemetry

	shutdowns []func(context.Context) error
}

// Start starts the exporters that the variables ask for. One that cannot start is logged and left out,
// since agents must not lose their guard to a mistake in its monitoring.
func Start(ctx context.Context, o Options) *Exporters {
	e := &Exporters{}
	if !traces.wanted() && !metrics.wanted() {
		return e
	}
	if o.Inherited && !namesUs() {
		o.Log.Info().Msg(`telemetry is off, since the OTEL_ variables may be meant for the program that started ` +
			`this service; to turn it on, set OTEL_SERVICE_NAME=quarantine too, or run "quarantine serve" yourself`)
		return e
	}
	otel.SetErrorHandler(reporter(o.Log))
	service := describeService(ctx, o)
	traces.start(o.Log, func(r route) error { return e.startTraces(ctx, r, service) })
	metrics.start(o.Log, func(r route) error { return e.startMetrics(ctx, r, service) })
	e.Telemetry.NoPropagation = !propagates()
	return e
}

func describeService(ctx context.Context, o Options) *resource.Resource {
	service, err := resource.New(ctx, resource.WithTelemetrySDK(), resource.WithAttributes(
		attribute.String("service.name", serviceName),
		attribute.String("service.version", o.Version),
		attribute.String("service.instance.id", uuid.NewString()), // or two services' counters would be one series
	), resource.WithFromEnv())
	if err != nil {
		o.Log.Warn().Msg("a part of OTEL_RESOURCE_ATTRIBUTES is ignored; write it as key=value,key=value")
	}
	return service
}

func (e *Exporters) startTraces(ctx context.Context, r route, service *resource.Resource) (err error) {
	var exporter trace.SpanExporter
	if r.grpc {
		exporter, err = otlptracegrpc.New(ctx, when(r.plain, otlptracegrpc.WithInsecure())...)
	} else {
		exporter, err = otlptracehttp.New(ctx, when(r.plain, otlptracehttp.WithInsecure())...)
	}
	if err != nil {
		return err
	}
	provider := trace.NewTracerProvider(trace.WithResource(service), trace.WithBatcher(exporter))
	e.Telemetry.Traces, e.shutdowns = provider, append(e.shutdowns, provider.Shutdown)
	return nil
}

func (e *Exporters) startMetrics(ctx context.Context, r route, service *resource.Resource) (err error) {
	var exporter metric.Exporter
	if r.grpc {
		exporter, err = otlpmetricgrpc.New(ctx, when(r.plain, otlpmetricgrpc.WithInsecure())...)
	} else {
		exporter, err = otlpmetrichttp.New(ctx, when(r.plain, otlpmetrichttp.WithInsecure())...)
	}
	if err != nil {
		return err
	}
	reader := metric.NewPeriodicReader(exporter)
	provider := metric.NewMeterProvider(metric.WithResource(service), metric.WithReader(reader))
	e.Telemetry.Metrics, e.shutdowns = provider, append(e.shutdowns, provider.Shutdown)
	return nil
}

func when[Option any](wanted bool, option Option) []Option {
	if wanted {
		return []Option{option}
	}
	return nil
}

// closeGrace is how long a receiver has to take the last spans and metrics.
const closeGrace = time.Second

// Close sends what is left. Call it once the host is closed.
func (e *Exporters) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	var closing sync.WaitGroup
	for _, shutdown := range e.shutdowns {
		closing.Go(func() {
			if err := shutdown(ctx); err != nil {
				otel.Handle(err)
			}
		})
	}
	closing.Wait()
}
