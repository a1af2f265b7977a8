# `make help` lists the targets. docs/testing.md explains them.
SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
.NOTPARALLEL:
.DEFAULT_GOAL := build

TOOLS := $(shell hack/install-tools.sh --dir)
export PATH := $(PATH):$(TOOLS)/bin

GOTEST := $(CURDIR)/hack/gotest.sh
GOLANGCI_LINT ?= golangci-lint
# The race detector needs a C compiler.
RACE = $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)
OLDER_KUBERNETES ?= 1.30.3 1.33.4
NEWEST_KUBERNETES := $(shell awk '/k8s.io\/kubernetes v/ { print substr($$(NF - 2), 2) }' e2e/kubernetes/go.mod)
# The tests run binaries that the test cache knows nothing of, hence -count=1.
E2E_FLAGS ?= -count=1 -timeout=20m
# As in hack/dist.sh, so that a packaged chart finds the image of its version.
IMAGE_TAG = $(patsubst v%,%,$(or $(VERSION),dev))

.PHONY: help build demo tools test test-unit test-e2e test-deploy test-compat test-newest e2e-programs lint \
	incidents sim bench soak generate vulncheck freeze dist sbom image clean

help: ## List the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## \(.*\)/\1|\2/p' Makefile | awk -F'|' '{printf "  %-12s %s\n", $$1, $$2}'

build: ## Build bin/stalewatch and bin/stalewatch-drill
	CGO_ENABLED=0 go build -o bin/ . ./probe/stalewatch-drill

demo: ## Watch stalewatch catch a stalled watch and a lost delete; STAY=1 keeps it up
	@echo "Building the demo. The first time, Go downloads and compiles Kubernetes' client: a few minutes."
	@cd e2e && go build -buildvcs=false -ldflags='-s -w' -o ../bin/e2e/ ./cmd/demo
	@bin/e2e/demo $(if $(STAY),-stay)

tools: ## Install the outside programs that tests need, where an installer is at hand
	@hack/install-tools.sh test

test: tools test-unit test-e2e ## Run all tests but those on a real node

test-unit: ## Run the unit tests and fuzz seeds under the race detector
	$(GOTEST) $(RACE) ./...
	$(GOTEST) ./internal/rawtcp # the race detector turns it off
	cd probe/hook && $(GOTEST) $(RACE) ./...
	cd dashboards && $(GOTEST) ./...

# Tests build what they need, but compiling beside them would disturb what they time. The flags are
# those of rig.Build, which then finds everything up to date.
e2e-programs:
	go build -buildvcs=false -ldflags='-s -w' -o bin/e2e/ . ./probe/stalewatch-drill
	cd e2e && go build -buildvcs=false -ldflags='-s -w' -o ../bin/e2e/ ./cmd/...
	cd e2e && go list -export -deps -test ./... >/dev/null

# The longest packages start first. The hook's own tests run again here, against the newest client-go.
# The drill starts many API servers, which would disturb what other tests time, so it runs alone.
test-e2e: e2e-programs ## Run the binary against a real API server
	cd e2e && $(GOTEST) $(E2E_FLAGS) -p=2 ./tap ./crd ./core ./monitoring ./discover ./clients \
		$$(go list ./... | grep -Ev '/(deploy|drill)$$') github.com/stalewatch/stalewatch/probe/hook
	cd e2e && $(GOTEST) $(E2E_FLAGS) ./drill

# A whole node takes the processors that the other packages need for their timings, so it runs alone.
test-deploy: e2e-programs ## Run the image, chart and webhook on a real node (Linux, root)
	cd e2e && $(GOTEST) $(E2E_FLAGS) ./deploy

# These tests mostly wait, so the versions run side by side.
test-compat: e2e-programs ## Run the core tests on older versions of Kubernetes
	@hack/install-tools.sh gotestsum $(addprefix k8s-,$(OLDER_KUBERNETES))
	cd e2e && printf '%s\n' $(OLDER_KUBERNETES) | xargs -P 2 -I VERSION \
		env STALEWATCH_K8S=VERSION $(GOTEST) $(E2E_FLAGS) ./core

test-newest: tools e2e-programs ## Run the core and tap tests on the newest Kubernetes, built from source
	@hack/install-tools.sh k8s-$(NEWEST_KUBERNETES)
	cd e2e && STALEWATCH_K8S=$(NEWEST_KUBERNETES) $(GOTEST) $(E2E_FLAGS) -p=1 -tags=newest ./core ./tap

# golangci-lint finds cached results by a file's content, but they name its absolute path. A cache that
# two checkouts share makes one look for the other's nolint comments, so each path gets its own.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache/$(firstword $(shell pwd -P | cksum))
# The hook has its own client-go, which -race lets lint and tests compile once between them.
lint: ## Run go vet and golangci-lint on every module, and actionlint on the workflows
	@hack/install-tools.sh lint
	actionlint .github/workflows/*.yaml
	for module in . dashboards e2e; do (cd $$module && go vet ./... && $(GOLANGCI_LINT) run ./...) || exit; done
	cd probe/hook && export GOFLAGS="$$(go env GOFLAGS) $(RACE)" && go vet ./... && $(GOLANGCI_LINT) run ./...

vulncheck: ## Look for known vulnerabilities in the binaries and the hook; it reads Go's online database
	@hack/install-tools.sh govulncheck
	for module in . probe/hook; do govulncheck -C $$module $(VULNCHECK_FLAGS) ./...; done

incidents: tools e2e-programs ## Play every incident and print the scoreboard; UPDATE=1 rewrites docs/incidents.md
	@rm -rf bin/incidents && mkdir bin/incidents
	-cd e2e && STALEWATCH_INCIDENTS=$(CURDIR)/bin/incidents $(GOTEST) $(E2E_FLAGS) -p=1 -run=Incident \
		$$(grep -rl --include='*_test.go' 'incident\.Play' . | xargs -n1 dirname | sort -u)
	@bin/e2e/incidents $(if $(UPDATE),-update docs/incidents.md) bin/incidents

# The test binary is run directly, so that its count of histories is the last line.
sim: ## Play seeded histories of faults in virtual time; SIM_FLAGS='-seed=7 -histories=1 -trace' picks them
	@go test -c -o bin/sim.test ./probe/internal/sim
	@cd probe/internal/sim && GOMAXPROCS=1 $(CURDIR)/bin/sim.test -test.run=TestHistories -histories=100 $(SIM_FLAGS)

# The static binary is the one that users run. A build with cgo also maps the C library.
bench: tools e2e-programs build ## Measure stalewatch beside its peers
	cd e2e && STALEWATCH_BINARY=$${STALEWATCH_BINARY:-$(CURDIR)/bin/stalewatch} go run ./bench $(BENCH_FLAGS)

soak: tools e2e-programs ## Inject random faults for 20 minutes
	cd e2e && go test ./soak -count=1 -v -timeout=40m -soak.duration=20m $(SOAK_FLAGS)

generate: ## Rewrite the dashboards, the generated references and the golden files
	UPDATE_GOLDEN=1 go test -count=1 ./exporter/...
	cd dashboards && go run .

freeze: ## Make this commit the release whose names and formats the tests guard
	go test -count=1 ./exporter -run=TestNothingOfferedIsLost -freeze

dist: ## Write binaries, the packaged chart and checksums to dist/; takes VERSION
	@hack/install-tools.sh helm
	hack/dist.sh

sbom: ## As dist, with a bill of materials for each binary
	@hack/install-tools.sh helm syft
	SYFT=syft hack/dist.sh

image: ## Build the image for amd64 and arm64 with docker buildx, and push it; takes IMAGE and VERSION
	docker buildx build --platform=linux/amd64,linux/arm64 --push \
		--tag="$${IMAGE:?set IMAGE to a repository that you may push to}:$(IMAGE_TAG)" \
		--build-arg=VERSION="$(IMAGE_TAG)" --build-arg=REVISION="$$(git rev-parse HEAD)" .

clean: ## Remove what was built
	rm -rf bin dist
