"""The list of jobs, and what several of them share."""

import contextlib
import inspect
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from stateguard.cli import main as command

STATEGUARD = [sys.executable, "-m", "stateguard"]


@dataclass(frozen=True)
class Job:
    title: str
    usual: int
    unit: str
    interface: str
    need: float
    #: Given a size, this is a context manager for the work.
    prepare: Callable


JOBS = []


def job(title, usual, unit, *, interface="library", need=10):
    """Register a function that makes an input of some size in the working folder, and returns the work on it.

    A function that must clean up yields the work instead. The work is called several times. `need` is how many
    times more work ten times the input has to take: 10 for a linear job, and 1 if the size should not matter.
    """

    def register(prepare):
        def as_context(size):
            if inspect.isgeneratorfunction(prepare):
                return contextlib.contextmanager(prepare)(size)
            return contextlib.nullcontext(prepare(size))

        JOBS.append(Job(title, usual, unit, interface, need, as_context))

    return register


def running(*commands):
    """Work that runs stateguard commands in this process, so that no start-up hides their growth."""

    def work():
        with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
            for arguments in commands:
                if command(arguments):
                    raise RuntimeError(f"{arguments} failed")

    return work


def spawning(*commands):
    """Work that runs each command line as a process, and fails if one does."""

    def work():
        for arguments in commands:
            subprocess.run(arguments, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True)

    return work


def make_files(count):
    os.mkdir("tree")
    for number in range(count):
        Path(f"tree/{number}").write_text(f"file {number}\n" * 50)
    return [f"tree/{number}" for number in range(count)]
