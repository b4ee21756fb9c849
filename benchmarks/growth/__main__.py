"""How time and memory grow with the input: each job at a usual size, and at ten times that."""

import argparse
import contextlib
import os
import statistics
import tempfile
import time
import tracemalloc

from benchmarks.growth import frameworks, hooks, library, proxy, records  # noqa: F401 (each registers its jobs)
from benchmarks.growth.jobs import JOBS
from benchmarks.tables import table

#: Growth up to this counts as in step with ten times the input.
IN_STEP = 15


def measure(prepare, size, samples):
    """The median processor time in milliseconds, and the peak of Python's heap in MB."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ.update(HOME=folder, STATEGUARD_HOME=os.path.join(folder, "state"))
        work, times = prepare(size), []
        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        for _ in range(samples):
            started = time.process_time()
            work()
            times.append(time.process_time() - started)
    return statistics.median(times) * 1000, peak / 1e6


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one sample of each")
    parser.add_argument("--only", default="", metavar="TEXT", help="only the jobs whose title has this text")
    args = parser.parse_args()
    rows, samples = [], 1 if args.quick else 5
    for title, usual, unit, prepare in JOBS:
        if args.only in title:
            measure(prepare, 2, 1)  # the imports
            (ms, mb), (more_ms, more_mb) = (measure(prepare, size, samples) for size in (usual, 10 * usual))
            growth = [f"{x:.1f}x" if x <= IN_STEP else f"**{x:.1f}x**" for x in (more_ms / ms, more_mb / mb)]
            figures = [f"{ms:.1f}", f"{more_ms:.1f}", growth[0], f"{mb:.1f}", f"{more_mb:.1f}", growth[1]]
            rows.append([title, f"{usual:,} {unit}", *figures])
    print("## Growth with the input\n")
    print(
        "Each job runs in one process, at a usual size and at ten times that, both within the [limits](limits.md). "
        f"Time is processor time, the median of {samples}. Memory is the peak of Python's heap in another run, which "
        f"leaves out what SQLite and tree-sitter allocate. Growth beyond {IN_STEP}x is in bold.\n"
    )
    print(table(["Job", "Usual size", "ms", "ms at 10x", "Growth", "MB", "MB at 10x", "Growth"], rows, 2))


if __name__ == "__main__":
    main()
