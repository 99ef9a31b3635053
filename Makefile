.PHONY: build test race lint guests check-guests interop bench stress fuzz dist

GOLANGCI_LINT ?= golangci-lint

build:
	go build -trimpath -o bin/ ./cmd/quarantine

test:
	go test ./...

race:
	go test -race -timeout 40m ./...

lint:
	go vet -tags interop,stress ./...
	GOOS=darwin go vet ./...
	GOOS=windows go build ./...
	$(GOLANGCI_LINT) run --build-tags interop,stress

guests:
	go run ./guests/internal/build

check-guests:
	go run ./guests/internal/build -check

# Real npm servers, the official clients, the conformance suite and a browser.
interop:
	cd testdata/interop && npm ci --no-audit --no-fund
	go test -tags interop -count 1 -timeout 30m ./cmd/quarantine/internal/interop/...

bench:
	go test -p 1 -run '^$$' -bench . -timeout 60m ./...
