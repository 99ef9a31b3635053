//go:build stress

package host_test

func init() { replayWholeCorpus = true }
