# docs/development.md describes these targets.
.PHONY: demo demo-cluster check test test-all lint build lab-programs test-local test-properties \
  test-providers test-cluster test-install check-beside-cluster bench bench-guard bench-tester soak crds

LAB := tests/lab/lab
# The last release. The upgrade test hands rollouts from it to the program under test.
RELEASE := cbee1c2
TARGET := $(or $(CARGO_TARGET_DIR),$(CURDIR)/target)
RELEASED := $(TARGET)/release-$(RELEASE)/bin/serin
MOTO := $(TARGET)/moto/bin/moto_server
PROPERTIES ?= --tests
TOGETHER := $(MAKE) --no-print-directory --jobs=2 --output-sync=target

# $(call with_lab,WHAT,COMMAND) skips the command where the lab cannot run, except in CI.
with_lab = if $(LAB) check; then $(2); \
  elif [ "$$CI" = true ]; then echo 'FAILED: with CI=true $(1) must run.'; exit 1; \
  else echo 'SKIPPED: $(1) did not run.'; fi

demo:
	@for scenario in healthy metric-breach gate-closed; do \
	  cargo run --quiet -- simulate examples/gateway-api.yaml --scenario $$scenario || exit; echo; \
	done

-include tests/browser/browser.mk
-include docs/book.mk

demo-cluster:
	@tests/cluster/run demo:: --ignored --nocapture --quiet

check: lint test-local test-properties test-providers

# The cluster tests mostly wait, so the light checks run beside them. The property tests take every
# core for minutes, which would make the cluster tests miss their deadlines.
test:
	cargo fmt --check
	@$(TOGETHER) build lab-programs
	@$(TOGETHER) test-cluster check-beside-cluster
	@$(MAKE) --no-print-directory test-properties

# Clippy comes last, because it keeps the build folder locked, and yields the processor.
check-beside-cluster:
	@$(MAKE) --no-print-directory --jobs=1 test-providers test-local
	@nice -n 19 $(MAKE) --no-print-directory lint

test-all: export SERIN_PROPTEST_CASES ?= 4000
test-all: export SERIN_FUZZ_CASES ?= 50000
test-all: export SERIN_PREVIOUS ?= $(RELEASED)
test-all: export PROPERTIES := --profile simulation --test simulation
test-all: export SLOW := --include-ignored
test-all: export SERIN_MOTO ?= $(MOTO)
test-all: $(RELEASED) $(MOTO) test test-install

$(MOTO):
	micromamba create -y -q -p $(TARGET)/moto --override-channels -c conda-forge moto flask flask-cors

$(RELEASED):
	cargo install --debug --locked --git file://$(CURDIR) --rev $(RELEASE) \
	  --target-dir $(TARGET)/install --root $(TARGET)/release-$(RELEASE) serin

# --all-targets leaves out the tests that need servers, even beside a --test that names them.
lint:
	cargo fmt --check
	cargo clippy --quiet --locked --all-targets -- -D warnings
	cargo clippy --quiet --locked --test '*' -- -D warnings

build:
	cargo build --locked --bins --examples --tests
	cargo build --locked --test '*'

lab-programs:
	@if $(LAB) check 2>/dev/null; then $(LAB) install; fi

test-local: lab-programs
	SERIN_PROMTOOL=$$($(LAB) tool promtool 2>/dev/null) cargo test --locked -- --skip properties:: $(SLOW)

test-properties:
	cargo test --locked $(PROPERTIES) properties:: -- $(SLOW)

test-providers: lab-programs
	@$(call with_lab,the tests against metrics servers,\
	  SERIN_SERVERS=$$(dirname "$$($(LAB) tool promtool)") cargo test --locked --test providers -- $(SLOW))

test-cluster:
	@$(call with_lab,the cluster tests,tests/cluster/run '' $(SLOW))

test-install:
	tests/install.sh

bench:
	@tests/cluster/bench/run

bench-guard:
	@cargo run --quiet --locked --profile simulation --example bench-guard

bench-tester:
	@tests/bench-tester.sh

soak:
	@tests/cluster/run '^faults::soak' --ignored

crds:
	UPDATE_CRDS=1 cargo test --test crds
