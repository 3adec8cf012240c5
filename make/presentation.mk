AXE := .lab/axe/axe.min.js

# The accessibility scanner of the browser tests. Without npm, its test is skipped.
$(AXE):
	@if command -v npm >/dev/null; then mkdir -p $(@D) && cd $(@D) && \
		tar --extract --strip-components=1 --file "$$(npm pack --silent axe-core@4.14.1)" package/axe.min.js; fi

test-python: $(AXE)

.PHONY: pictures
pictures: setup ## Make the README's pictures from a run on the simulator; needs Chromium
	PYTHONPATH="$(CURDIR)/collections:$(CURDIR)/tests" python tools/make_pictures.py

.PHONY: test-console
test-console: setup ## The callback, with a full run on eight simulated nodes
	SLOW_TESTS=1 pytest tests/integration/test_console.py
