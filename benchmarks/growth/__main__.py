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
from benchmarks.growth.processes import adopt_orphans, descendants_seconds, end_descendants
from benchmarks.tables import table

#: Growth up to this many times a job's need counts as noise.
SLACK = 1.5
#: Below this many MB, a heap's growth says nothing.
SMALL_HEAP = 1


def measure(job, size, samples):
    """The median processor time in milliseconds, and the peak of Python's heap in MB if no other process worked."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), contextlib.ExitStack() as stack:
        os.environ.update(HOME=folder, STATEGUARD_HOME=os.path.join(folder, "state"))
        stack.callback(end_descendants)
        work = stack.enter_context(job.prepare(size))
        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        times = [timed(work) for _ in range(samples)]
    in_one_process = not any(others for _, others in times)
    return statistics.median(map(sum, times)) * 1000, peak / 1e6 if in_one_process else None


def timed(work):
    """The processor time of one run in this process, and in all others."""
    others, own = descendants_seconds(), time.process_time()
    work()
    return time.process_time() - own, descendants_seconds() - others


def figures(usual, larger, too_much):
    """Both figures and their ratio, which is in bold beyond `too_much`."""
    growth = larger / usual
    return [f"{usual:.1f}", f"{larger:.1f}", f"**{growth:.1f}x**" if growth > too_much else f"{growth:.1f}x"]


def row(job, samples):
    measure(job, 2, 1)  # the imports
    (ms, mb), (more_ms, more_mb) = (measure(job, size, samples) for size in (job.usual, 10 * job.usual))
    limit = SLACK * job.need
    memory = ["", "", ""]
    if mb and more_mb:
        memory = figures(mb, more_mb, limit if more_mb > SMALL_HEAP else float("inf"))
    size = f"{job.usual:,} {job.unit}"
    return [job.title, job.interface, size, f"{job.need:g}x", *figures(ms, more_ms, limit), *memory]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one sample of each")
    parser.add_argument("--only", default="", metavar="TEXT", help="only the jobs with this in title or interface")
    args = parser.parse_args()
    samples = 1 if args.quick else 5
    adopt_orphans()
    rows = [row(job, samples) for job in JOBS if args.only in job.title or args.only in job.interface]
    print("## Growth with the input\n")
    print(
        "Each job runs at a usual size and at ten times that, both within the "
        "[limits](../../docs/limits.md). Time is the "
        f"processor time of every process that takes part, the median of {samples}. Memory is given for jobs that "
        "run in one process: it is the peak of Python's heap in another run, which leaves out what SQLite and "
        "tree-sitter allocate. Need is the growth that the job calls for: 10x if it must look at all of its input, "
        f"and 1x if the size should not matter. Growth beyond {SLACK} times that is in bold, but for a heap under "
        f"{SMALL_HEAP} MB.\n"
    )
    header = ["Job", "Interface", "Usual size", "Need", "ms", "ms at 10x", "Growth", "MB", "MB at 10x", "Growth"]
    print(table(header, rows, 3))


if __name__ == "__main__":
    main()
