MODULES := . examples examples/bench
WITH_CONTROL_PLANE := assets=$$(hack/control-plane) && export KUBEBUILDER_ASSETS=$$assets &&

.PHONY: demo test lint bench

# The quickstart, on a throwaway control plane.
demo:
	@$(WITH_CONTROL_PLANE) go -C examples run ./internal/withcluster go run ./quickstart

# Every test. Those under examples/ start a real API server.
test:
	go test -race ./...
	$(WITH_CONTROL_PLANE) go -C examples test -race -count=1 -timeout 30m ./...

lint:
	@set -e; for module in $(MODULES); do \
		echo "lint $$module"; \
		(cd $$module && go build ./... && go vet ./... && $(CURDIR)/hack/golangci-lint run); \
	done

# Bulkhead beside its peers. `make bench BENCH=-h` lists the flags; paths start at examples/bench.
bench:
	@$(WITH_CONTROL_PLANE) go -C examples/bench run . $(BENCH)
