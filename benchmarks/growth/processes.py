"""The processor time of the processes that a job starts, whether they have ended or still run. Linux only."""

import contextlib
import ctypes
import os
import resource
import signal
import time
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36
_CPUCLOCK_SCHED = 2


def adopt_orphans():
    """Become the parent of any descendant that detaches, as the hooks' watcher does, so that it is counted too."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def descendants_seconds():
    """The processor time so far of every process below this one."""
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    total = ended.ru_utime + ended.ru_stime
    for pid in _descendants(os.getpid()):
        with contextlib.suppress(OSError):
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            total += (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")  # its own ended children
            total += time.clock_gettime(~pid << 3 | _CPUCLOCK_SCHED)  # as clock_getcpuclockid(3) numbers it
    return total


def end_descendants():
    """Stop what a job left running, so that its time is not counted for the next job."""
    while left := _descendants(os.getpid()):
        for pid in left:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def _descendants(parent):
    found = []
    with contextlib.suppress(OSError):
        for listing in Path(f"/proc/{parent}/task").glob("*/children"):
            for pid in map(int, listing.read_text().split()):
                found += [pid, *_descendants(pid)]
    return found
