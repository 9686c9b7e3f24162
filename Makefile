TOOLS := $(CURDIR)/.tools
LINT := $(TOOLS)/golangci-lint

.PHONY: test lint lab

test: ## The tests, which need only Go.
	go test ./...

lint: $(LINT) ## Format, vet, golangci-lint and go.mod, for both modules.
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "gofmt would change:"; echo "$$unformatted"; exit 1; }
	go vet ./...
	go vet -C internal/lab ./...
	$(LINT) run ./...
	cd internal/lab && $(LINT) run ./...
	go mod tidy -diff
	go mod tidy -C internal/lab -diff

lab: ## The tests against real servers. One whose server is missing skips and says how to install it.
	go test -C internal/lab -count=1 -p=1 -v ./...

$(LINT):
	GOBIN=$(TOOLS) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
