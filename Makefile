# docs/development.md describes these targets.
.PHONY: demo demo-cluster test test-all lint test-local test-cluster test-install bench soak crds
.NOTPARALLEL:

LAB := tests/lab/lab

demo:
	@for scenario in healthy metric-breach gate-closed; do \
	  cargo run --quiet -- simulate examples/gateway-api.yaml --scenario $$scenario || exit; echo; \
	done

demo-cluster:
	@tests/cluster/run demo:: --ignored --nocapture --quiet

test: lint test-local test-cluster

test-all: export SERIN_PROPTEST_CASES ?= 4000
test-all: export SERIN_FUZZ_CASES ?= 50000
test-all: SLOW := --include-ignored
test-all: test test-install

lint:
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	cargo clippy --locked --test cluster -- -D warnings

test-local:
	@if $(LAB) check 2>/dev/null; then $(LAB) install; fi
	if promtool=$$($(LAB) tool promtool 2>/dev/null); then export SERIN_PROMTOOL="$$promtool" SERIN_SERVERS="$${promtool%/*}"; fi; \
	cargo test --locked -- $(SLOW)

test-cluster:
	@if $(LAB) check; then tests/cluster/run '' $(SLOW); \
	elif [ "$$CI" = true ]; then echo 'FAILED: with CI=true the cluster tests must run.'; exit 1; \
	else echo 'SKIPPED: the cluster tests did not run.'; fi

test-install:
	tests/install.sh

bench:
	@tests/cluster/bench/run

soak:
	@tests/cluster/run '^faults::soak' --ignored

crds:
	UPDATE_CRDS=1 cargo test --test crds
