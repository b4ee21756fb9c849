# `make bench` writes every page in benchmarks/results. `make bench SECTIONS="scenarios proxy_cost"` replaces only those.
.PHONY: bench
SECTIONS ?=
BENCH_ARGS ?=

# Each peer has an environment of its own, named NAME@VERSION.
PEERS := $(shell sed -n 's/^package = "\(.*\)==\(.*\)".*/\1@\2/p' benchmarks/proxies.toml)
PEER_TOOLS := $(PEERS:%=.tools/peers/%/.ready)

.tools/peers/%/.ready:
	$(PYTHON) -m venv .tools/peers/$*
	.tools/peers/$*/bin/pip install --quiet $(subst @,==,$*)
	touch $@

.tools/cc-safety-net/.ready: make/bench.mk
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix $(@D) cc-safety-net@2.4.5
	touch $@

bench: $(if $(filter hooks,$(or $(SECTIONS),hooks)),.tools/cc-safety-net/.ready)
bench: $(VENV) $(if $(filter scenarios proxy_cost,$(or $(SECTIONS),scenarios)),$(PEER_TOOLS))
	$(BIN)/python -m benchmarks $(BENCH_ARGS) $(SECTIONS)
