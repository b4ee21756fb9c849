"""End a run by naming what it skipped for want of a program, and the command that installs those."""

import re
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
    programs = [name for name in missing if re.fullmatch(r"[\w.-]+", name)]
    packages = sorted({package for name in programs for package in PACKAGES.get(name, name).split()})
    steps = [f"sudo apt-get install {' '.join(packages)}"] * bool(packages) + ["make tools"] * (programs != missing)
    return [*lines, f"To install what is missing: {' && '.join(steps)}"] if steps else lines
