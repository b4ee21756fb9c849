# The tests on Windows CPython, under Wine. It needs Debian's wine, wine64 and binutils, and micromamba. Not part of CI.
.PHONY: test-windows
WINDOWS := $(CURDIR)/.tools/windows
WINDOWS_PYTHON ?= 3.14
WINDOWS_ENV := $(WINDOWS)/$(WINDOWS_PYTHON)
WINDOWS_TESTS ?= @tests/platforms/windows.txt
WINE := WINEPREFIX=$(WINDOWS)/prefix WINEDEBUG=-all PYTHONIOENCODING=utf-8 wine

# Wine 8 lacks two things. Extensions in Rust take random bytes from a library that here forwards to the older call,
# and without _wmi, Python's `platform` does not ask for a function that would end the process.
$(WINDOWS_ENV)/.ready: make/windows.mk | $(UV)
	rm -rf $(WINDOWS_ENV)
	micromamba create --yes --quiet --prefix $(WINDOWS_ENV) --platform win-64 --override-channels -c conda-forge \
		python=$(WINDOWS_PYTHON)
	printf 'EXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >$(WINDOWS_ENV)/bcryptprimitives.def
	ld -m i386pep --shared -e 0 -o $(WINDOWS_ENV)/bcryptprimitives.dll $(WINDOWS_ENV)/bcryptprimitives.def
	rm -f $(WINDOWS_ENV)/DLLs/_wmi.pyd
	$(WINE) winecfg -v win10
	touch $@

# Python under Wine starts only if its standard streams are pipes or a terminal.
# The tests save their files in Python's default encoding, hence -X utf8. The programs that they start get it only for their pipes.
test-windows: SHELL := bash
test-windows: .SHELLFLAGS := -o pipefail -c
test-windows: $(WINDOWS_ENV)/.ready
	rm -rf $(WINDOWS)/wheel
	$(UV) pip install --quiet --python $(PYTHON) --target $(WINDOWS_ENV)/Lib/site-packages --only-binary :all: \
		--python-platform windows --python-version $(WINDOWS_PYTHON) -r pyproject.toml --extra testing \
		--extra postgres hypothesis opentelemetry-sdk pip pytest-timeout
	$(UV) build --quiet --python $(PYTHON) --wheel --out-dir $(WINDOWS)/wheel
	: | $(WINE) $(WINDOWS_ENV)/python.exe -m pip install --quiet --no-index --no-deps --force-reinstall \
		--no-warn-script-location Z:$$(ls $(WINDOWS)/wheel/*.whl) 2>&1 | cat
	cp $(WINDOWS_ENV)/Scripts/stateguard.exe $(WINDOWS_ENV)
	: | $(WINE) $(WINDOWS_ENV)/python.exe -X utf8 -m pytest -p no:cacheprovider $(WINDOWS_TESTS) $(PYTEST_ARGS) 2>&1 | cat
