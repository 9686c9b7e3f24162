TOOLS := $(CURDIR)/.tools
LINT := $(TOOLS)/bin/golangci-lint
LINT_VERSION := 2.12.2
FUZZTIME ?= 2m

.PHONY: test lint lab speed fuzz test-386 first-hour api

test:
	go test ./...

lint: $(LINT)
	@unformatted=$$(gofmt -l $$(git ls-files '*.go')); test -z "$$unformatted" || { echo "gofmt would change:"; echo "$$unformatted"; exit 1; }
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

# Go would spend up to a minute shrinking each new input, which leaves a large decoder almost untried.
fuzz:
	@set -e; for package in $$(go list ./...); do \
		for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
			echo "$$package $$target"; go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x $$package; \
		done; \
	done

test-386:
	CGO_ENABLED=0 GOOS=linux GOARCH=386 go test -vet=off -short ./...

first-hour:
	.ci/first-hour

api:
	go test ./internal/project -run API -update

# conda-forge has it ready, and building it takes minutes.
$(LINT):
	micromamba create -qy -p $(TOOLS) -c conda-forge golangci-lint=$(LINT_VERSION) || \
		GOBIN=$(TOOLS)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION)
