# Releases 0.1 and 0.2, installed from this repository's history, for tests/released. Without the history they skip, except in CI.
RELEASES := 9a73192 8a85698
TEST_TOOLS += $(foreach commit,$(RELEASES),$(if $(shell git rev-parse --quiet --verify $(commit)^{commit} 2>/dev/null),.tools/releases/$(commit)/.ready))

.tools/releases/%/.ready: make/released.mk | $(VENV)
	rm -rf $(@D)
	mkdir -p $(@D)/source
	git archive $* | tar -x -C $(@D)/source
	ln -s ../../.. $(@D)/source/.tools
	$(BIN)/pip install --quiet --no-deps --target $(@D)/packages $(@D)/source
	touch $@
