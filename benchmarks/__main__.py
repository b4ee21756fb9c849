"""Run benchmarks, and write the page of each into benchmarks/results. The other pages stay as they are."""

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

#: The modules of this package that measure something. Each prints a section of Markdown.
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
)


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


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)} (default: all)")
    parser.add_argument("--quick", action="store_true", help="short runs, which the pages mark as such")
    parser.add_argument("--folder", type=Path, default=ROOT / "benchmarks/results", help="write the pages here instead")
    args = parser.parse_args()
    if unknown := [name for name in args.sections if name not in SECTIONS]:
        parser.error(f"there is no section {unknown[0]!r}; the sections are {', '.join(SECTIONS)}")
    if not args.folder.is_dir():
        parser.error(f"there is no folder {args.folder}")
    failed = []
    for name in args.sections or SECTIONS:
        page = args.folder.absolute() / f"{name}.md"
        if section := measure(name, page, args.quick):
            # The section is the whole page, so each of its headings rises by one level.
            page.write_text(re.sub(r"(?m)^#(#+ )", r"\1", section) + "\n", encoding="utf-8")
        else:
            failed.append(name)
    if failed:
        sys.exit(f"failed, and their pages are left as they were: {', '.join(failed)}")


if __name__ == "__main__":
    main()
