TOOLS := $(CURDIR)/.tools
LINT := $(TOOLS)/golangci-lint
FUZZTIME ?= 2m

.PHONY: test lint lab speed fuzz platforms first-hour api

test:
	go test ./...

lint: $(LINT)
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "gofmt would change:"; echo "$$unformatted"; exit 1; }
	go vet ./...
	go vet -C internal/lab ./...
	$(LINT) run ./...
	cd internal/lab && $(LINT) run ./...
	go mod tidy -diff
	go mod tidy -C internal/lab -diff

# One package at a time, since some tests compare times. -v shows how to install a missing server.
lab:
	go test -C internal/lab -count=1 -p=1 -v ./...

speed:
	go run -C internal/lab ./speed

fuzz:
	@set -e; for package in $$(go list ./...); do \
		for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
			echo "$$package $$target"; go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) $$package; \
		done; \
	done

platforms: export CGO_ENABLED = 0
platforms:
	GOOS=linux GOARCH=arm64 go build ./...
	GOOS=darwin GOARCH=arm64 go build ./...
	GOOS=windows GOARCH=amd64 go build ./...
	GOOS=linux GOARCH=386 go test ./...

first-hour:
	.ci/first-hour

api:
	go test ./internal/project -run API -update

$(LINT):
	GOBIN=$(TOOLS) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
