# The tests on Windows CPython, under Wine. It is not part of CI, and needs micromamba and these packages of Debian's:
# wine wine64 gcc-mingw-w64-x86-64-win32 libz-mingw-w64-dev
.PHONY: test-windows
WINDOWS := $(CURDIR)/.tools/windows
WINDOWS_PYTHON ?= 3.14
WINDOWS_ENV := $(WINDOWS)/$(WINDOWS_PYTHON)
WINDOWS_TESTS ?= @tests/platforms/windows.txt
WINDOWS_GIT := $(WINDOWS)/git
# Without bytecode, each of the many processes would compile its imports again. Wine needs some fixed addresses, and
# a process whose heap is put there at random fails to start, hence setarch.
WINE := WINEPREFIX=$(WINDOWS)/prefix WINEPATH=Z:$(WINDOWS_GIT)/bin WINEDEBUG=-all \
	PYTHONIOENCODING=utf-8 PYTHONDONTWRITEBYTECODE= setarch --addr-no-randomize wine
MINGW := x86_64-w64-mingw32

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

# Git's own port to Windows, built from Debian's source without its network code. It spells some headers in a case that
# only Windows forgives, and its test for an MSYS terminal crashes on Wine's pipes.
$(WINDOWS_GIT)/.ready: APT := -o Dir::Etc::sourcelist=/dev/null -o Dir::Etc::sourceparts=$(WINDOWS_GIT)/apt \
	-o Dir::State::lists=$(WINDOWS_GIT)/lists -o Dir::Cache=$(WINDOWS_GIT)/lists
$(WINDOWS_GIT)/.ready:
	rm -rf $(@D) && mkdir -p $(addprefix $(@D)/,apt lists/partial source bin)
	sed 's/^Types: deb/Types: deb-src/' /etc/apt/sources.list.d/debian.sources >$(@D)/apt/debian.sources
	cd $(@D) && apt-get -qq $(APT) update && apt-get -qq $(APT) source --download-only git
	tar -xf $(@D)/git_*.orig.tar.xz -C $(@D)/source --strip-components 1
	cd $(@D)/source && sed -i -E 's/^#include <.*>/\L&/; /^\s+detect_msys_tty\(/d' wrapper.c compat/winansi.c compat/win32/*.c
	$(MAKE) -s -C $(@D)/source git.exe uname_S=MINGW uname_R=2 MSYSTEM=MINGW64 CC=$(MINGW)-gcc AR=$(MINGW)-ar \
		RC='$(MINGW)-windres -O coff' CFLAGS='-O0 -w' USE_LIBPCRE= \
		$(patsubst %,NO_%=1,CURL EXPAT GETTEXT ICONV OPENSSL PERL TCLTK) LDFLAGS=-static
	cp $(@D)/source/git.exe /usr/$(MINGW)/lib/zlib1.dll $(@D)/bin
	touch $@

# Python under Wine starts only if its standard streams are pipes or a terminal.
# The tests save their files in Python's default encoding, hence -X utf8. The programs that they start get it only for their pipes.
test-windows: SHELL := bash
test-windows: .SHELLFLAGS := -o pipefail -c
test-windows: $(WINDOWS_ENV)/.ready $(WINDOWS_GIT)/.ready
	rm -rf $(WINDOWS)/wheel
	$(UV) pip install --quiet --python $(PYTHON) --target $(WINDOWS_ENV)/Lib/site-packages --only-binary :all: \
		--python-platform windows --python-version $(WINDOWS_PYTHON) -r pyproject.toml --extra testing \
		--extra postgres hypothesis opentelemetry-sdk pip pytest-timeout
	$(UV) build --quiet --python $(PYTHON) --wheel --out-dir $(WINDOWS)/wheel
	: | $(WINE) $(WINDOWS_ENV)/python.exe -m pip install --quiet --no-index --no-deps --force-reinstall \
		--no-warn-script-location Z:$$(ls $(WINDOWS)/wheel/*.whl) 2>&1 | cat
	cp $(WINDOWS_ENV)/Scripts/stateguard.exe $(WINDOWS_ENV)
	: | $(WINE) $(WINDOWS_ENV)/python.exe -X utf8 -m pytest -p no:cacheprovider $(WINDOWS_TESTS) $(PYTEST_ARGS) 2>&1 | cat
