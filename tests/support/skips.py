"""End a run by naming what it skipped for want of a program, and the command that installs those."""

import re
import shutil
from collections import Counter

UNAVAILABLE = "unavailable: "
#: The Debian package of each program whose name is not the package's.
PACKAGES = {
    "bwrap": "bubblewrap",
    "ip": "iproute2",
    "node": "nodejs npm",
    "nsenter": "util-linux",
    "pg_ctl": "postgresql",
    "unshare": "util-linux",
}


def summary(reasons):
    """The lines for the reasons of the skipped tests. A test that does not apply here is not missing anything."""
    counts = Counter(reason.partition(UNAVAILABLE)[2] for reason in reasons if UNAVAILABLE in reason)
    lines = [f"{count} skipped: {reason}" for reason, count in sorted(counts.items())]
    missing = [found[1] for reason in counts if (found := re.match(r"(.+) is not installed", reason))]
    steps = steps_to_install(missing)
    return [*lines, f"To install what is missing: {' && '.join(steps)}"] if steps else lines


def steps_to_install(missing):
    """A bare name is a program of the system. `make tools` installs the rest, given npm and the history."""
    programs = [name for name in missing if re.fullmatch(r"[\w.-]+", name)]
    needs_tools = programs != missing
    if needs_tools and not shutil.which("npm"):
        programs.append("node")
    steps = []
    if packages := sorted({package for name in programs for package in PACKAGES.get(name, name).split()}):
        steps.append(f"sudo apt-get install {' '.join(packages)}")
    if any("needs a full clone" in name for name in missing):
        steps.append("git fetch --unshallow")
    if needs_tools:
        steps.append("make tools")
    return steps
