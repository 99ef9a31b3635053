package admit

import (
	"fmt"

	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host/internal/jsonrpc"
	"quarantine.example/quarantine/host/internal/wire"
)

// Sample is a request for a client's own model, apart from its conversation. It holds withheld text,
// so it leaves this package only after the commit that records it.
type Sample struct {
	Key    string // under which its result comes back
	Params Released
}

// Sampled is the results of a client's sampling, by their keys. It is nil until the client has been asked.
type Sampled map[string][]byte

func (it *item) sampleKey() string { return wire.OwnPrefix + it.chain.Key().String()[:32] }

func samplesFor(items []*item) []Sample {
	samples := make([]Sample, len(items))
	for i, it := range items {
		samples[i] = Sample{it.sampleKey(), Released{it.question.SamplingParams(it.input.Bytes())}}
	}
	return samples
}

// Request returns s as a request of the host's, with this id.
func (s Sample) Request(id string) Released {
	return Released{jsonrpc.Message(jsonrpc.UsableID(id), wire.Sample, "params", s.Params.data)}
}

// SamplesResult returns samples as the reply to a stateless client, which sends its request again with their results.
func SamplesResult(id string, samples []Sample) Released {
	result := []byte(`{"resultType":"input_required","inputRequests":{`)
	for _, s := range samples {
		result = rawjson.AppendName(result, s.Key)
		result = fmt.Appendf(result, `{"method":%q,"params":%s}`, wire.Sample, s.Params.data)
	}
	return Released{jsonrpc.Message(jsonrpc.UsableID(id), "", "result", append(result, "}}"...))}
}

// SampledIn returns the results that a stateless client sent with its request, if it has been asked.
func SampledIn(r wire.Request) Sampled {
	responses := r.Params.Get("inputResponses")
	if responses.Kind() != rawjson.Object {
		return nil
	}
	sampled := Sampled{}
	for key, result := range responses.Members() {
		sampled[key.Str()] = result.Raw()
	}
	return sampled
}

// Progress tells a client how far the request with this progress token has come.
func Progress(token string, done, total int) Released {
	params := fmt.Appendf(nil, `{"progressToken":%s,"progress":%d,"total":%d}`, jsonrpc.UsableID(token), done, total)
	return Released{jsonrpc.Message("", jsonrpc.Progress, "params", params)}
}
