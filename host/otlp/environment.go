package otlp

import (
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/rs/zerolog"
)

// The SDK reads most variables itself. This file reads those that it leaves to its user.

const serviceName = "quarantine"

// A signal is a kind of telemetry, as the variables' names spell it.
type signal string

const (
	traces  signal = "TRACES"
	metrics signal = "METRICS"
)

func getenv(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// listIn returns the words in a variable that holds a list of them.
func listIn(name string) []string {
	return strings.Fields(strings.ToLower(strings.ReplaceAll(getenv(name), ",", " ")))
}

func (s signal) exporterVariable() string { return "OTEL_" + string(s) + "_EXPORTER" }

// setting returns the variable that sets one of the OTLP exporter's options for s, and its value.
func (s signal) setting(option string) (variable, value string) {
	variable = "OTEL_EXPORTER_OTLP_" + string(s) + "_" + option
	if getenv(variable) == "" {
		variable = "OTEL_EXPORTER_OTLP_" + option
	}
	return variable, getenv(variable)
}

func (s signal) isSet(option string) bool {
	_, value := s.setting(option)
	return value != ""
}

// wanted reports whether the variables ask for s to go anywhere.
func (s signal) wanted() bool {
	exporters := listIn(s.exporterVariable())
	disabled := strings.EqualFold(getenv("OTEL_SDK_DISABLED"), "true") || slices.Contains(exporters, "none")
	return !disabled && (len(exporters) > 0 || s.isSet("ENDPOINT"))
}

// A route is how a signal reaches its receiver.
type route struct {
	grpc  bool
	plain bool // it goes to the default address, for which the specification has no TLS and the SDK has
}

// route quotes no value in its error, since an endpoint may hold a password.
func (s signal) route() (route, error) {
	if exporters := listIn(s.exporterVariable()); len(exporters) > 0 && !slices.Contains(exporters, "otlp") {
		return route{}, fmt.Errorf("%s names no exporter that quarantine has; use otlp or none", s.exporterVariable())
	}
	variable, endpoint := s.setting("ENDPOINT")
	if endpoint != "" && !isWebAddress(endpoint) { // the SDK would send to its default address instead
		return route{}, fmt.Errorf("%s is not a URL; write it as http://HOST:PORT or https://HOST:PORT", variable)
	}
	r := route{plain: !slices.ContainsFunc([]string{"ENDPOINT", "INSECURE", "CERTIFICATE", "CLIENT_KEY"}, s.isSet)}
	variable, protocol := s.setting("PROTOCOL")
	switch strings.ToLower(protocol) {
	case "grpc":
		r.grpc = true
	case "", "http/protobuf", "http/json":
	default:
		return route{}, fmt.Errorf("%s names no protocol of OTLP's; use http/protobuf or grpc", variable)
	}
	return r, nil
}

func isWebAddress(text string) bool {
	u, err := url.Parse(text)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != ""
}

// start calls export if s is wanted, and logs what came of that.
func (s signal) start(log zerolog.Logger, export func(route) error) {
	if !s.wanted() {
		return
	}
	name := strings.ToLower(string(s))
	r, err := s.route()
	if err == nil {
		err = export(r)
	}
	if err != nil {
		log.Warn().Err(err).Msg(name + " are not exported")
		return
	}
	log.Info().Msg(name + " are exported over OTLP")
}

func namesUs() bool { return strings.HasPrefix(getenv("OTEL_SERVICE_NAME"), serviceName) }

// propagates reports whether W3C Trace Context, the only format that the host has, is among those wanted.
func propagates() bool {
	formats := listIn("OTEL_PROPAGATORS")
	return len(formats) == 0 || slices.Contains(formats, "tracecontext")
}
