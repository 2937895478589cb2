VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
DOCKER_COMPOSE ?= docker compose
PACKAGES ?= ./...
# Many tests wait for servers, so more run at once than there are processors. Twice as many starve a slow machine.
TESTFLAGS ?= -race -p 2 -parallel 6
# MySQL:Redis, a run for each pair.
MATRIX ?= 5.7:6.2 8.0:7.0 8.4:valkey 9:8 mariadb:7.0
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

REBUILDER_TEST_MYSQL_VERSION ?= 9
REBUILDER_TEST_REDIS_VERSION ?= 8

go_build = CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)'
# `make lint` runs go vet.
go_test = go test -count=1 -timeout 20m -vet=off $(TESTFLAGS)
# What a run needs beside its tests is built as they are, so that no package is compiled twice.
race = $(filter -race,$(TESTFLAGS))
with_servers = go run $(race) ./internal/testenv/withservers
test_by_address = $(go_test) -tags byaddress ./integration/...
compose = $(DOCKER_COMPOSE) --file deploy/compose.yaml
on = $(filter-out 0,$(1))

.PHONY: build servers test-binary test test-long test-clients test-libraries test-java test-python test-release sim fuzz chaos chaos-binary soak test-matrix test-by-address test-docker bench lint demo demo-docker dist

build:
	$(go_build) -o bin/rebuilder ./cmd/rebuilder

# Fetches what `make test` needs. Some tests need MySQL 8.4 or Redis 6.2 whatever the suite's versions are.
servers:
	@deploy/servers.sh java kafka mysql-8.4 redis-6.2 \
		$(patsubst mysql-mariadb,mariadb,mysql-$(REBUILDER_TEST_MYSQL_VERSION)) \
		$(patsubst redis-valkey,valkey,redis-$(REBUILDER_TEST_REDIS_VERSION)) >/dev/null

# Compiling costs more than testing, and these flags cut it. -trimpath lets checkouts share the build cache.
# Inlining go-redis adds seconds to each package that imports it. Stack traces and race reports need no DWARF.
test test-long test-clients test-libraries: export GOFLAGS := $(shell go env GOFLAGS) -trimpath '-toolexec=env GOGC=400' \
	-gcflags=all=-dwarf=false '-gcflags=github.com/redis/...=-dwarf=false -l'
# The race detector otherwise waits a second at every exit.
test test-long test-clients test-libraries: export GORACE ?= atexit_sleep_ms=0

# The packages in integration/ share one binary. Without it, each builds its own.
ifneq ($(filter ./... ./integration/...,$(PACKAGES)),)
test test-long: export REBUILDER_TEST_BINARY ?= $(CURDIR)/bin/test/rebuilder
test test-long: test-binary
endif

test-binary:
	go build $(race) -ldflags=-w -o bin/test/rebuilder ./cmd/rebuilder

# The test binaries are kept, so that only those that changed are linked again. No two packages may share a folder name.
test: servers
	$(with_servers) $(go_test) -o bin/test/ $(PACKAGES)

# The tests of `make test`, and those that take minutes or many servers.
test-long: servers
	$(with_servers) $(go_test) -timeout 90m -tags long $(PACKAGES)

# What a Redis failover has left set aside is drained only after up to 100 s, and these wait for that.
test-long chaos soak: export REBUILDER_TEST_PATIENCE ?= 5m

# The test is run by itself, since `go test` would not wait for it after an interrupt.
# LAYOUT=… runs only that one; docs/testing.md names them. AT_ONCE=… says how many run side by side.
# BROKERS=1 or 0 starts fewer Kafka brokers. With 0, the sharded layout runs without Kafka.
run_chaos = cd integration/chaos && exec ../../bin/test/chaos-long -test.timeout 0 -test.v -test.run '^TestChaos$$/($(LAYOUT))' \
	$(if $(AT_ONCE),-test.parallel $(AT_ONCE)) -duration $(or $(DURATION),0) -seed $(or $(SEED),0) -brokers $(or $(BROKERS),3)

chaos-binary: servers
	go test -c -vet=off -tags long -o bin/test/chaos-long ./integration/chaos

# FAULTS=200, or DURATION=2h. SEED=… repeats a run's faults.
chaos: chaos-binary
	$(run_chaos) -faults $(or $(FAULTS),200)

# The chaos test, until 1,000 faults, a million commits and 100 million checked reads. DURATION=20m or an interrupt ends a part.
# The parts add up for the checkout's code, so no other binary may stand in for it.
soak: export REBUILDER_TEST_BINARY =
soak: chaos-binary
	$(run_chaos) -soak '$(CURDIR)/bin/soak.json'

# The simulator needs no server. SEEDS=… and FROM=… choose the seeds; SEED=… repeats one, and prints its steps.
sim:
	go test -count=1 -timeout 0 $(if $(SEED),-v -run '^TestThePromiseHolds$$') ./rebuild/internal/sim \
		-args $(if $(SEED),-seed $(SEED),-seeds $(or $(SEEDS),2000) -from $(or $(FROM),0))

# The Java and Python libraries' own tests, and then the two applications in examples/ beside the service.
test-clients: test-libraries test-binary
	REBUILDER_TEST_BINARY=$(CURDIR)/bin/test/rebuilder $(go_test) -tags clients ./integration/clients

test-libraries: servers
	$(with_servers) -kafka=false $(MAKE) --no-print-directory -j2 test-java test-python

test-java test-python:
	@$(MAKE) --no-print-directory -C clients/$(@:test-%=%) test example

# Compares the checkout with the released commit, which integration/release/main_test.go names.
test-release: servers
	go test -count=1 -timeout 20m -parallel 8 -tags release ./integration/release

# The Go tests, and those of the Java and Python libraries, on each pair.
test-matrix:
	@failed=; for pair in $(MATRIX); do \
		echo "== MySQL $${pair%:*}, Redis $${pair#*:}"; \
		REBUILDER_TEST_MYSQL= REBUILDER_TEST_REDIS= \
		REBUILDER_TEST_MYSQL_VERSION=$${pair%:*} REBUILDER_TEST_REDIS_VERSION=$${pair#*:} \
		$(MAKE) --no-print-directory --keep-going test test-libraries || failed="$$failed $$pair"; \
	done; \
	test -z "$$failed" || { echo "failed:$$failed" >&2; exit 1; }

# What test-docker runs, against local servers, or those that REBUILDER_TEST_* name.
test-by-address:
	$(with_servers) -redis $(test_by_address)

test-docker: export COMPOSE_PROJECT_NAME = rebuilder-test
test-docker:
	trap '$(compose) down --volumes' EXIT; trap exit INT TERM; \
	$(compose) up --wait mysql redis kafka && \
	REBUILDER_TEST_MYSQL=mysql://root:demo@127.0.0.1:13306 \
	REBUILDER_TEST_REDIS=redis://127.0.0.1:16379 \
	REBUILDER_TEST_KAFKA=127.0.0.1:19092 \
	$(test_by_address)

# Runs each fuzz target in turn, for FUZZTIME. FUZZ=Position runs only those whose name matches.
fuzz:
	@grep -rEo --include='*_test.go' '^func Fuzz[A-Za-z]+' $$(go list -f '{{.Dir}}' $(PACKAGES)) | sort -u | grep ':func .*$(FUZZ)' | \
	while IFS=': ' read -r file _ target; do \
		echo "== $$target in $${file#$(CURDIR)/}"; \
		go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(or $(FUZZTIME),1m) $(FUZZFLAGS) "$$(dirname "$$file")" || exit; \
	done

# BENCHFLAGS chooses lines, scale and rounds; docs/benchmarks.md has them.
bench: build
	@deploy/servers.sh mysql-9 mysql-8.4 redis-8 >/dev/null
	@go build -o bin/bench ./integration/bench
	@bin/bench $(BENCHFLAGS)

# The linter's cache holds absolute paths. If checkouts shared it, one would look for its nolint comments in another's files.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/bin/lint-cache
lint:
	@unformatted=$$(gofmt -l $$(go list -f '{{.Dir}}' ./...)) && test -z "$$unformatted" || \
		{ echo "run gofmt -w on: $$unformatted" >&2; exit 1; }
	go vet ./...
	go vet -tags long,clients ./...
	go vet -tags byaddress ./...
	go vet -tags release ./integration/release
	lint=$$(deploy/servers.sh lint) && "$$lint" run --build-tags long,release,clients ./...
	compose=$$(deploy/servers.sh compose) && "$$compose" --file deploy/compose.yaml --profile monitoring config --quiet
	@$(MAKE) --no-print-directory -C clients/java lint
	@$(MAKE) --no-print-directory -C clients/python lint

# KAFKA=1 sends the changes through Kafka. KEEP=1 leaves everything up until Ctrl-C.
demo:
	@deploy/servers.sh mysql-9 redis-8 $(if $(call on,$(KAFKA)),java kafka) >/dev/null
	@echo "Building..."
	@go build -o bin/ ./cmd/rebuilder ./deploy/demo
	@bin/demo $(if $(call on,$(KAFKA)),-kafka) $(if $(call on,$(KEEP)),-keep)

demo-docker: export COMPOSE_PROJECT_NAME = rebuilder-demo
demo-docker:
	@go build -o bin/demo ./deploy/demo
	trap '$(compose) down --volumes' EXIT; trap exit INT TERM; \
	$(compose) up --build --wait && \
	bin/demo -mysql root:demo@127.0.0.1:13306 -redis 127.0.0.1:16379 -rebuilder 127.0.0.1:19180 $(if $(call on,$(KEEP)),-keep)

dist:
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*}; arch=$${platform#*/}; name=rebuilder-$(VERSION)-$$os-$$arch; \
		GOOS=$$os GOARCH=$$arch $(go_build) -o dist/$$name/rebuilder ./cmd/rebuilder; \
		cp -R $(wildcard README.md LICENSE docs) dist/$$name; \
		tar -C dist -czf dist/$$name.tar.gz $$name; \
		rm -r dist/$$name; \
	done
	cd dist && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) *.tar.gz >SHA256SUMS
