// Command collector runs the OpenTelemetry Collector's own OTLP receiver, and prints each request that it
// accepts: the signal, and the data in hex as the Collector encodes it again. Its arguments are the addresses
// for gRPC and for HTTP. It ends with its input.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/receiver/receivertest"
)

func main() {
	if err := run(context.Background(), os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, grpcAddress, httpAddress string) error {
	factory := otlpreceiver.NewFactory()
	config := factory.CreateDefaultConfig()
	err := confmap.NewFromStringMap(map[string]any{
		"protocols::grpc::endpoint": grpcAddress,
		"protocols::http::endpoint": httpAddress,
	}).Unmarshal(config)
	if err != nil {
		return err
	}
	traces, _ := consumer.NewTraces(func(_ context.Context, t ptrace.Traces) error {
		data, err := new(ptrace.ProtoMarshaler).MarshalTraces(t)
		fmt.Printf("traces %x\n", data)
		return err
	})
	metrics, _ := consumer.NewMetrics(func(_ context.Context, m pmetric.Metrics) error {
		data, err := new(pmetric.ProtoMarshaler).MarshalMetrics(m)
		fmt.Printf("metrics %x\n", data)
		return err
	})
	settings := receivertest.NewNopSettings(factory.Type())
	receiver, tracesErr := factory.CreateTraces(ctx, settings, config, traces)
	_, metricsErr := factory.CreateMetrics(ctx, settings, config, metrics) // it is the same receiver
	if err := errors.Join(tracesErr, metricsErr); err != nil {
		return err
	}
	if err := receiver.Start(ctx, componenttest.NewNopHost()); err != nil {
		return err
	}
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin)
	return receiver.Shutdown(ctx)
}
