MODULES := . examples
WITH_CONTROL_PLANE := assets=$$(hack/control-plane) && export KUBEBUILDER_ASSETS=$$assets &&

.PHONY: demo test lint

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
