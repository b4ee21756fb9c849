"""Run benchmarks, and put their sections into docs/benchmarks.md. The other sections stay as they are."""

import argparse
import datetime
import os
import platform
import re
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.isolation import ROOT
from benchmarks.tables import table

#: The modules of this package, in the order of the page.
SECTIONS = (
    "field",
    "tau",
    "agentdojo",
    "scenarios",
    "coherence",
    "server_state",
    "preconditions",
    "file_races",
    "record_races",
    "explorer",
    "proxy_cost",
    "frameworks",
    "file_speed",
    "growth",
    "hooks",
    "http_load",
    "http_sockets",
)
_SECTION = re.compile(r"^<!-- section: (\w+) -->\n(.*?)(?=^<!-- section: |\Z)", re.MULTILINE | re.DOTALL)

INTRODUCTION = """\
# Benchmarks

`make bench` generates this page. It needs Linux with user namespaces, `bubblewrap` and `iproute2`, and installs each
peer from PyPI into an environment of its own. Other people's servers also need npm, micromamba, OpenSSL, PostgreSQL and
Memcached. Each section ends with its command and hardware. Compare times only within one table."""

ADDING = """\
## Adding a proxy or a scenario

Any stdio proxy can join the scenarios and the cost runs. `{server}` stands for the server's command line, and `--pin`
is optional. The commands run in an empty folder, with no network and a temporary home.

```text
.venv/bin/python -m benchmarks.scenarios --proxy 'mine=my-proxy -- {server}' --pin 'mine=my-proxy pin -- {server}'
.venv/bin/python -m benchmarks.proxy_cost --proxy 'mine=my-proxy -- {server}'
.venv/bin/python -m benchmarks.scenarios --only stateguard --verbose 'manifests/*'
```

To keep a proxy in the tables, add it to `benchmarks/proxies.toml`. A scenario is one table in
`benchmarks/scenarios/data`; `benchmarks/scenarios/catalog.py` explains the keys. `make test` plays them all against
stateguard."""


def hardware():
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    kernel = ".".join(platform.release().split(".")[:2])
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, {memory:.0f} GiB, "
        f"Linux {kernel}, Python {platform.python_version()}"
    )


def measure(name, page, quick):
    """The section's text, or None if the benchmark failed."""
    options = ["--quick"] * quick + (["--chart", str(page.with_suffix(".svg"))] if name == "scenarios" else [])
    print(f"== {name}", file=sys.stderr)
    load, started = os.getloadavg()[0], time.monotonic()
    command = [sys.executable, "-m", f"benchmarks.{name}", *options]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, encoding="utf-8")
    if done.returncode or not done.stdout.startswith("## "):
        return None
    footer = (
        f"`make bench SECTIONS={name}`, {datetime.date.today()}, {time.monotonic() - started:.0f} s. "
        f"{hardware()}; load average {load:.1f} at the start."
    )
    return f"{done.stdout.strip()}\n\n{footer}" + " **A quick run: these figures are not for quoting.**" * quick


def sections_of(page):
    text = page.read_text(encoding="utf-8") if page.exists() else ""
    return {name: body.strip() for name, body in _SECTION.findall(text) if name in SECTIONS}


def render(sections):
    names = [name for name in SECTIONS if name in sections]
    titles = {name: sections[name].partition("\n")[0].removeprefix("## ") for name in names}
    anchors = {name: re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for name, title in titles.items()}
    rows = [[f"[{titles[name]}](#{anchors[name]})", f"`make bench SECTIONS={name}`"] for name in names]
    bodies = [f"<!-- section: {name} -->\n{sections[name]}" for name in names]
    contents = table(["Section", "To measure it alone"], rows)
    return "\n\n".join([INTRODUCTION, contents, *bodies, f"<!-- section: end -->\n{ADDING}"]) + "\n"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)} (default: all)")
    parser.add_argument("--quick", action="store_true", help="short runs, which the page marks as such")
    parser.add_argument("--page", type=Path, default=ROOT / "docs/benchmarks.md", help="write this file instead")
    args = parser.parse_args()
    if unknown := [name for name in args.sections if name not in SECTIONS]:
        parser.error(f"there is no section {unknown[0]!r}; the sections are {', '.join(SECTIONS)}")
    page, failed = args.page.absolute(), []
    if not page.parent.is_dir():
        parser.error(f"there is no folder {page.parent}")
    for name in args.sections or SECTIONS:
        if section := measure(name, page, args.quick):
            page.write_text(render({**sections_of(page), name: section}), encoding="utf-8")
        else:
            failed.append(name)
    if failed:
        sys.exit(f"failed, and left as they were on the page: {', '.join(failed)}")


if __name__ == "__main__":
    main()
