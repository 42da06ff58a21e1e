# docs/development.md describes these targets.
.PHONY: demo demo-cluster check test test-all lint build lab-programs test-local test-properties \
  test-providers test-cluster test-install check-beside-cluster bench bench-guard bench-tester soak crds \
  programs lint-scripts lint-dependencies test-oldest test-validating version image dist fuzz

LAB := tests/lab/lab
# The last release. The upgrade test hands rollouts from it to the program under test.
RELEASE := d346f08
TARGET := $(or $(CARGO_TARGET_DIR),$(CURDIR)/target)
RELEASED := $(TARGET)/release-$(RELEASE)/bin/serin
MOTO := $(TARGET)/moto/bin/moto_server
TOOLS := $(TARGET)/tools-1/bin
FUZZER := $(TARGET)/cargo-fuzz/bin/cargo-fuzz
PROPERTIES ?= --tests
TOGETHER := $(MAKE) --no-print-directory --jobs=2 --output-sync=target

# docs/releasing.md describes these. The first two say where you will publish the image and the files.
IMAGE ?= localhost/serin
DOWNLOADS ?= file://$(CURDIR)/dist
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml | head -n 1)
IMAGE_ARCHIVE := $(TARGET)/serin-image.tar

# The oldest Kubernetes that Chart.yaml admits, and the tests that run on it.
OLDEST := 1.29
OLDEST_TESTS := ^(chart|release|tester|workload)::|a_warm_standby|a_job_that_tests|a_release_is_aborted|init_and_the_controller

# $(call with_lab,WHAT,COMMAND) skips the command where the lab cannot run, except in CI.
with_lab = if $(LAB) check; then $(2); \
  elif [ "$$CI" = true ]; then echo 'FAILED: with CI=true $(1) must run.'; exit 1; \
  else echo 'SKIPPED: $(1) did not run.'; fi

# $(call with_tools,WHAT,COMMAND) does the same for a command that needs the linters.
with_tools = if [ -d $(TOOLS) ] || command -v micromamba >/dev/null; then \
    $(MAKE) --silent $(TOOLS) && PATH="$(TOOLS):$$PATH" && $(2); \
  elif [ "$$CI" = true ]; then echo 'FAILED: with CI=true $(1) must run, and micromamba is missing.'; exit 1; \
  else echo 'SKIPPED: $(1) did not run, because micromamba is missing.'; fi

demo:
	@for scenario in healthy metric-breach gate-closed; do \
	  cargo run --quiet -- simulate examples/gateway-api.yaml --scenario $$scenario || exit; echo; \
	done
	@echo 'To see a dozen rollouts in your browser, run: cargo run -- dashboard --demo'

-include tests/browser/browser.mk
-include docs/book.mk

demo-cluster:
	@tests/cluster/run demo:: --ignored --nocapture --quiet

check: lint test-local test-properties test-providers test-browser

# The cluster tests mostly wait, so the light checks run beside them. The browser and property tests
# take every core, which would make the cluster tests miss their deadlines.
test:
	cargo fmt --check
	@$(TOGETHER) build programs
	@$(TOGETHER) test-cluster check-beside-cluster
	@$(MAKE) --no-print-directory --jobs=1 test-browser test-properties

# In turn, because both use apt.
programs:
	@$(MAKE) --no-print-directory --jobs=1 lab-programs browser-programs

# Clippy comes last, because it keeps the build folder locked, and yields the processor.
check-beside-cluster:
	@$(MAKE) --no-print-directory --jobs=1 test-providers test-local
	@nice -n 19 $(MAKE) --no-print-directory lint

test-all: export SERIN_PROPTEST_CASES ?= 4000
test-all: export SERIN_PROPTEST_SEED := $(or $(SERIN_PROPTEST_SEED),$(shell date +%s))
test-all: export SERIN_FUZZ_CASES ?= 50000
test-all: export SERIN_PREVIOUS ?= $(RELEASED)
test-all: export PROPERTIES := --profile simulation --test simulation
test-all: export SLOW := --include-ignored
test-all: export SERIN_MOTO ?= $(MOTO)
test-all: $(RELEASED) $(MOTO) test test-install test-oldest test-validating

$(MOTO):
	micromamba create -y -q -p $(TARGET)/moto --override-channels -c conda-forge moto flask flask-cors

# Raise the number in TOOLS when this list changes.
$(TOOLS):
	micromamba create -y -q -p $(@D) --override-channels -c conda-forge \
	  shellcheck=0.11 actionlint=1.7 cargo-deny=0.19 kubernetes-helm=4

$(RELEASED):
	cargo install --debug --locked --git file://$(CURDIR) --rev $(RELEASE) \
	  --target-dir $(TARGET)/install --root $(TARGET)/release-$(RELEASE) serin

# --all-targets leaves out the tests that need servers, even beside a --test that names them.
lint:
	cargo fmt --check
	@$(MAKE) --no-print-directory --jobs=1 lint-javascript lint-scripts lint-dependencies
	rustfmt --check --edition 2024 fuzz/parsers.rs
	cargo clippy --quiet --locked --all-targets -- -D warnings
	cargo clippy --quiet --locked --test '*' -- -D warnings

# A script is any file whose first line names a shell.
lint-scripts:
	@$(call with_tools,shellcheck and actionlint,\
	  git grep --untracked -nE '^#(!.*[/ ](ba)?sh\b| shellcheck shell=)' | sed -n 's/^\([^:]*\):1:.*/\1/p' | \
	  xargs shellcheck --external-sources --source-path=SCRIPTDIR && actionlint .github/workflows/*)

lint-dependencies:
	@$(call with_tools,cargo deny,cargo-deny --locked check licenses sources)

build:
	cargo build --locked --bins --examples --tests
	cargo build --locked --test '*'

lab-programs:
	@if $(LAB) check 2>/dev/null; then $(LAB) install; fi

test-local: lab-programs
	SERIN_PROMTOOL=$$($(LAB) tool promtool 2>/dev/null) cargo test --locked -- --skip properties:: $(SLOW)

test-properties:
	@[ -z "$$SERIN_PROPTEST_SEED" ] || echo "The random histories have SERIN_PROPTEST_SEED=$$SERIN_PROPTEST_SEED."
	cargo test --locked $(PROPERTIES) properties:: -- $(SLOW)

test-providers: lab-programs
	@$(call with_lab,the tests against metrics servers,\
	  SERIN_SERVERS=$$(dirname "$$($(LAB) tool promtool)") cargo test --locked --test providers -- $(SLOW))

test-cluster: browser-programs
	@$(call with_lab,the cluster tests,tests/cluster/run '' $(SLOW))

test-install:
	tests/install.sh

# Gateway API's own CRDs need a later Kubernetes, so this lab defines the kinds itself.
test-oldest: image
	@$(call with_lab,the tests on Kubernetes $(OLDEST),\
	  LAB_KUBERNETES=$(OLDEST) LAB_STATE=$${LAB_STATE:-/tmp/serin-lab}-$(OLDEST) SERIN_UPSTREAM_CRDS= \
	  SERIN_IMAGE=$(IMAGE_ARCHIVE) tests/cluster/run '$(OLDEST_TESTS)')

test-validating:
	@$(call with_lab,the tests without the mutating admission policy,\
	  LAB_MUTATING_POLICY=off LAB_STATE=$${LAB_STATE:-/tmp/serin-lab}-validating \
	  tests/cluster/run '^(argo_cd|in_place|unedited)::|^stateful_sets::(a_deletion|a_replace)')

version:
	@echo $(VERSION)

# The flag reaches only the last step of the build, so the libraries are those of any release build.
image:
	cargo rustc --release --locked --bin serin -- -C target-feature=+crt-static
	packaging/image $(TARGET)/release/serin $(IMAGE):$(VERSION) $(IMAGE_ARCHIVE)

# The archive's program is linked as usual: a static glibc cannot safely load the modules that a
# workstation uses to look names up.
dist: image $(TOOLS)
	cargo build --release --locked --bin serin
	rm -rf dist
	PATH="$(TOOLS):$$PATH" packaging/dist $(TARGET)/release/serin $(IMAGE_ARCHIVE) $(IMAGE) $(DOWNLOADS) dist $(OTHER_PLATFORMS)

bench:
	@tests/cluster/bench/run

bench-guard:
	@cargo run --quiet --locked --profile simulation --example bench-guard

bench-tester:
	@tests/bench-tester.sh

fuzz: $(FUZZER)
	PATH="$(dir $(FUZZER)):$$PATH" CARGO_TARGET_DIR=$(TARGET)/fuzz fuzz/run $(FUZZ)

$(FUZZER):
	cargo install --debug --locked --version 0.13.2 --root $(TARGET)/cargo-fuzz cargo-fuzz

soak:
	@SERIN_SOAK_ROUNDS=$${SERIN_SOAK_ROUNDS:-4} tests/cluster/run '::soak' --ignored

crds:
	UPDATE_CRDS=1 cargo test --test crds
