# The dashboard's tests in Chromium. Node is needed only here, and not to build Serin.
.PHONY: browser-programs test-browser lint-javascript screenshot

BROWSER := tests/browser
NODE_MODULES := $(BROWSER)/node_modules/.package-lock.json
HAS_BROWSER := command -v npm >/dev/null && command -v "$${CHROMIUM:-chromium}" >/dev/null

# $(call with_browser,WHAT,COMMAND) skips the command without Node and Chromium, except in CI.
with_browser = if $(HAS_BROWSER); then $(MAKE) --silent $(NODE_MODULES) && $(2); \
  elif [ "$$CI" = true ]; then echo 'FAILED: with CI=true $(1) must run.'; exit 1; \
  else echo 'SKIPPED: $(1) did not run, because npm or chromium is missing.'; fi

$(NODE_MODULES): $(BROWSER)/package-lock.json
	cd $(BROWSER) && npm ci --silent --no-audit --no-fund --ignore-scripts

browser-programs:
	@if ! { $(HAS_BROWSER); } && [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
	  apt-get -o DPkg::Lock::Timeout=300 update -qq && \
	  DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends \
	    chromium fonts-inter $$(command -v npm >/dev/null || echo npm) >/dev/null; fi
	@$(call with_browser,the installation of the browser tests,true)

lint-javascript: browser-programs
	@$(call with_browser,eslint,\
	  $(BROWSER)/node_modules/.bin/eslint --config $(BROWSER)/eslint.config.js --max-warnings 0 src/web/assets $(BROWSER))

# The tests that need the lab are among the cluster tests.
test-browser: browser-programs
	cargo build --locked --bin serin
	@$(call with_browser,the browser tests,SERIN=$(TARGET)/debug/serin node --test-reporter=spec $(BROWSER)/demo.test.js)

screenshot: browser-programs
	cargo build --locked --bin serin
	SERIN=$(TARGET)/debug/serin node $(BROWSER)/screenshot.js docs/dashboard.png
